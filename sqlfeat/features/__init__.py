"""The feature language: what a feature is, how one leads to the next, and what it is called."""
