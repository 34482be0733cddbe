-- Each view, with its definition.
SELECT schema_name, view_name, sql
FROM DUCKDB_VIEWS()
WHERE NOT internal
