-- The columns that this user may read.
SELECT table_schema, table_name, column_name, CAST(data_type AS CHAR), collation_name
FROM information_schema.columns
WHERE table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')
  AND privileges LIKE '%select%'
  AND extra NOT LIKE '%INVISIBLE%'
ORDER BY CAST(table_schema AS BINARY), CAST(table_name AS BINARY), ordinal_position
