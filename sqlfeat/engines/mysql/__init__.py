"""MySQL and MariaDB, through PyMySQL."""

from sqlfeat.engines.mysql.database import MySQL

__all__ = ["MySQL"]
