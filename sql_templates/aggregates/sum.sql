-- says: Sum of {value} over {rows}
-- takes: number
-- empty: 0
-- merged: SUM(value)
SUM(value)
