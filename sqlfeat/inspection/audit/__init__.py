"""Leaks that the data shows, whatever the columns are called. Each is dated correctly, or left out."""
