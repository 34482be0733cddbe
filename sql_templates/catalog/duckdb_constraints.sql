SELECT
  schema_name,
  table_name,
  constraint_type,
  constraint_column_names,
  referenced_table,
  referenced_column_names
FROM DUCKDB_CONSTRAINTS()
WHERE database_name = CURRENT_DATABASE() AND constraint_type IN ('PRIMARY KEY', 'UNIQUE', 'FOREIGN KEY')
ORDER BY schema_name ASC, table_name ASC, constraint_index ASC
