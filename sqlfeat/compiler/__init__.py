"""From features to sqlglot trees. Nothing here needs a connection."""
