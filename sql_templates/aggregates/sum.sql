-- says: Sum of {value} over {rows}
-- takes: number
-- unit: total
-- tried: first
-- empty: 0
-- merged: SUM(value)
SUM(value)
