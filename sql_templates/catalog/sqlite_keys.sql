-- A row for each column of each key, in order. A primary key has no parent.
SELECT child, number, parent, own, referenced
FROM (
  SELECT t.name AS child, -1 AS number, '' AS parent, c.name AS own, '' AS referenced, c.pk AS place
  FROM sqlite_master AS t, pragma_table_info(t.name) AS c
  WHERE t.type = 'table' AND t.rootpage > 0 AND c.pk > 0
  UNION ALL
  SELECT t.name, k.id, k."table", k."from", COALESCE(k."to", ''), k.seq
  FROM sqlite_master AS t, pragma_foreign_key_list(t.name) AS k
  WHERE t.type = 'table' AND t.rootpage > 0
)
ORDER BY child, number, place
