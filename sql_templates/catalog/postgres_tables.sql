-- Tables, views and foreign tables, with the columns that this role may read. Partitions are read through their parent.
SELECT
  n.nspname::text AS namespace,
  c.relname::text AS relation,
  pg_table_is_visible(c.oid) AS on_path,
  has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT') AS readable,
  c.relispopulated AS populated,
  row_security_active(c.oid) AS filtered,
  COALESCE(a.names, '{}') AS names,
  COALESCE(a.types, '{}') AS types,
  COALESCE(a.modifiers, '{}') AS modifiers,
  -- From the view's stored tree. Asking for its text would wait for any lock on its tables.
  EXISTS (SELECT FROM pg_catalog.pg_rewrite WHERE ev_class = c.oid AND ev_action::text LIKE '%:hasAggs true%') AS sums
FROM pg_catalog.pg_class AS c
JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace
CROSS JOIN LATERAL (
  SELECT
    ARRAY_AGG(attname::text ORDER BY attnum) AS names,
    ARRAY_AGG(atttypid ORDER BY attnum) AS types,
    ARRAY_AGG(atttypmod ORDER BY attnum) AS modifiers
  FROM pg_catalog.pg_attribute
  WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND has_column_privilege(c.oid, attnum, 'SELECT')
) AS a
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')
  AND NOT c.relispartition
  AND n.nspname NOT IN ('pg_catalog', 'information_schema')
  AND NOT pg_is_other_temp_schema(n.oid)
  AND NOT EXISTS (
    SELECT FROM pg_catalog.pg_depend
    WHERE classid = 'pg_catalog.pg_class'::regclass AND objid = c.oid AND deptype = 'e' AND c.relkind = 'v'
  )
ORDER BY 1, 2
