"""Small inputs whose right answers were worked out by hand: the faults that feature tools are prone to."""
