"""The files of sql_templates/, which stands beside the package in a clone and inside it once installed."""

from pathlib import Path

_INSTALLED = Path(__file__).with_name("sql_templates")
SQL_TEMPLATES = _INSTALLED if _INSTALLED.is_dir() else Path(__file__).parents[1] / "sql_templates"
