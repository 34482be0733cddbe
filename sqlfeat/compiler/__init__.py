"""From features to sqlglot trees. Nothing here needs a connection."""

from sqlfeat.compiler import recipe  # noqa: F401  (it registers the query behind its labels)
