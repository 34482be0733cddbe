"""Running a plan: checked against a database, applied, explained and exported."""
