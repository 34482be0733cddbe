"""What the database holds and what the user asks of it: tables, links, times and the task."""
