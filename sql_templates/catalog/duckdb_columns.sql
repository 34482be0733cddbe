-- The columns of every table and view in the current database, and of the temporary ones, which hide them.
SELECT
  schema_name,
  table_name,
  database_name = 'temp' OR LIST_CONTAINS(CURRENT_SCHEMAS(TRUE), schema_name) AS on_path,
  LIST(column_name ORDER BY column_index ASC) AS names,
  LIST(data_type ORDER BY column_index ASC) AS types
FROM DUCKDB_COLUMNS()
WHERE database_name IN (CURRENT_DATABASE(), 'temp') AND NOT internal
GROUP BY database_name, schema_name, table_name
ORDER BY database_name <> 'temp' ASC, LIST_POSITION(CURRENT_SCHEMAS(TRUE), schema_name) ASC NULLS LAST, 1 ASC, 2 ASC
