-- says: {Units} since the latest {value} among {rows}
-- takes: time
-- merged: cutoff - MAX(value)
cutoff - MAX(value)
