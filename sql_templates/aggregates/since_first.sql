-- says: {Units} since the first {value} among {rows}
-- takes: time
-- merged: cutoff - MIN(value)
cutoff - MIN(value)
