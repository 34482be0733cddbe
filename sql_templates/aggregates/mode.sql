-- says: Most common {value} among {rows}
-- takes: code
MODE() WITHIN GROUP (ORDER BY value)
