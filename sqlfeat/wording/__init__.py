"""Features as sentences and names, made from what a feature means and not from the order of its joins."""
