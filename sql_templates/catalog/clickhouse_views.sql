-- Each view, with its query.
SELECT database || '.' || name, as_select
FROM system.tables
WHERE engine IN ('View', 'MaterializedView') AND lower(database) NOT IN ('system', 'information_schema')
