-- Tables that hold all of their rows themselves, so that `ctid` tells them apart, and whose `ctid` this role may read.
SELECT n.nspname::text AS namespace, c.relname::text AS relation, pg_table_is_visible(c.oid) AS on_path
FROM pg_catalog.pg_class AS c
JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'm') AND NOT c.relhassubclass AND has_table_privilege(c.oid, 'SELECT')
