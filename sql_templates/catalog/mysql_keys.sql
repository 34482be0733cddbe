-- Each column of each primary, unique and foreign key. MariaDB shows a reader no other view of constraints.
SELECT
  CONCAT(table_schema, '.', table_name),
  constraint_name,
  CONCAT(referenced_table_schema, '.', referenced_table_name),
  column_name,
  referenced_column_name
FROM information_schema.key_column_usage
WHERE table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')
ORDER BY CAST(table_schema AS BINARY), CAST(table_name AS BINARY), constraint_name, referenced_table_name, ordinal_position
