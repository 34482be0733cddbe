"""From features to sqlglot trees. Nothing here needs a connection."""

from sqlfeat.compiler import clusters, matching, recipe  # noqa: F401  (they register their relations)
