-- says: Most common {value} among {rows}
-- takes: code
-- unit: none
MODE() WITHIN GROUP (ORDER BY value)
