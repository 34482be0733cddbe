-- The names of all views.
SELECT view_name
FROM DUCKDB_VIEWS()
WHERE NOT internal
