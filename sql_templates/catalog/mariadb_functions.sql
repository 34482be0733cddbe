-- Stored functions, any of which may read a table.
SELECT routine_name FROM information_schema.routines WHERE routine_type = 'FUNCTION' AND routine_schema <> 'sys'
