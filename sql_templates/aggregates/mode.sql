-- says: Most common {value} (lowest code if tied) among {rows}
-- takes: code
-- unit: none
MODE() WITHIN GROUP (ORDER BY value)
