"""A plan as data: saved, loaded, checked and edited. Nothing here needs a database."""
