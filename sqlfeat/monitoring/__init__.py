"""What a run's data looked like, and whether today's still does."""
