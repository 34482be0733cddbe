-- says: {Units} since the first {value} among {rows}
-- takes: time
-- unit: time
-- tried: first
-- merged: cutoff - MIN(value)
cutoff - MIN(value)
