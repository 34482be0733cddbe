-- says: {Units} since the latest {value} among {rows}
-- takes: time
-- unit: time
-- tried: first
-- rows: any
-- merged: cutoff - MAX(value)
cutoff - MAX(value)
