"""What users call from Python: `search`, `score`, `predict`, their results, and the transformer."""
