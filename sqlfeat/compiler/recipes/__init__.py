"""The label rows of recipes."""
