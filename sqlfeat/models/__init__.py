"""Models that judge columns. They know nothing of features or SQL."""
