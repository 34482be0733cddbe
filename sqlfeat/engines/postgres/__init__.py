"""Postgres, as a guest: read-only transactions, settings that end with them, and no temporary objects."""

from sqlfeat.engines.postgres.database import Postgres

__all__ = ["Postgres"]
