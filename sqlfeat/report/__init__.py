"""A run as people read it: the HTML page, the notebook's display and the terminal's summary."""
