-- The name of each scalar type, with domains followed down to their base, and 'enum' for every enum.
WITH RECURSIVE resolved AS (
  SELECT oid, CASE WHEN typtype = 'e' THEN 'enum' ELSE typname::text END AS name
  FROM pg_catalog.pg_type
  WHERE typtype IN ('b', 'e') AND typcategory <> 'A'
  UNION ALL
  SELECT domain.oid, resolved.name
  FROM pg_catalog.pg_type AS domain
  JOIN resolved ON resolved.oid = domain.typbasetype
)
SELECT oid, name FROM resolved
