-- Sets each name in $1 to its value in $2 until the transaction ends, if this server has it.
-- A timeout that the role already has is never lengthened.
-- Gives each name with its value from before.
SELECT wanted.name, current_setting(wanted.name), set_config(wanted.name, wanted.value, TRUE)
FROM UNNEST($1::text[], $2::text[]) AS wanted (name, value)
WHERE CASE
  WHEN current_setting(wanted.name, TRUE) IS NULL THEN FALSE
  WHEN wanted.name = 'client_connection_check_interval' THEN VERSION() LIKE '%linux%'
  WHEN wanted.name NOT LIKE '%timeout' OR current_setting(wanted.name) = '0' THEN TRUE
  ELSE wanted.value::interval < current_setting(wanted.name)::interval
END
