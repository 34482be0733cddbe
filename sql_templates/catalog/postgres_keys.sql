-- Primary keys ('p'), unique indexes ('u') and foreign keys ('f').
-- information_schema is of no use here: it hides them from a role that may only SELECT.
WITH keys AS (
  SELECT
    CASE WHEN indisprimary THEN 'p' ELSE 'u' END AS kind,
    indrelid AS child,
    (indkey::int2[])[0:indnkeyatts - 1] AS child_columns,
    NULL::oid AS parent,
    NULL::int2[] AS parent_columns
  FROM pg_catalog.pg_index
  WHERE indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
  UNION ALL
  SELECT 'f', conrelid, conkey, confrelid, confkey
  FROM pg_catalog.pg_constraint
  WHERE contype = 'f' AND conparentid = 0
)
SELECT
  kind,
  child_namespace.nspname || '.' || child_table.relname AS child,
  ARRAY(
    SELECT attname::text
    FROM UNNEST(child_columns) WITH ORDINALITY AS listed (number, position)
    JOIN pg_catalog.pg_attribute ON attrelid = child AND attnum = number
    ORDER BY position
  ) AS child_columns,
  parent_namespace.nspname || '.' || parent_table.relname AS parent,
  ARRAY(
    SELECT attname::text
    FROM UNNEST(parent_columns) WITH ORDINALITY AS listed (number, position)
    JOIN pg_catalog.pg_attribute ON attrelid = parent AND attnum = number
    ORDER BY position
  ) AS parent_columns
FROM keys
JOIN pg_catalog.pg_class AS child_table ON child_table.oid = child
JOIN pg_catalog.pg_namespace AS child_namespace ON child_namespace.oid = child_table.relnamespace
LEFT JOIN pg_catalog.pg_class AS parent_table ON parent_table.oid = parent
LEFT JOIN pg_catalog.pg_namespace AS parent_namespace ON parent_namespace.oid = parent_table.relnamespace
WHERE child_namespace.nspname NOT IN ('pg_catalog', 'pg_toast')
ORDER BY 2, 1, 3
