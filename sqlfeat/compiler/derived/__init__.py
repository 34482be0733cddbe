"""The query behind each kind of derived table."""
