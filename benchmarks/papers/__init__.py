"""The experiments behind docs/papers.md. `python -m benchmarks.papers --help` lists the parts."""
