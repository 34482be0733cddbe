-- Each view whose query this user may see, which takes the right SHOW VIEW.
SELECT CONCAT(table_schema, '.', table_name), view_definition
FROM information_schema.views
WHERE table_schema <> 'sys' AND table_schema <> 'mysql' AND view_definition <> ''
