-- says: {Units} since the latest {value} among {rows}
-- single: {Units} since the {value} of {rows}
-- takes: time
-- unit: time
-- tried: first
-- rows: any
-- merged: cutoff - MAX(value)
cutoff - MAX(value)
