-- says: Number of distinct values of {value} among {rows}
-- takes: item
-- unit: count
-- empty: 0
-- merged: COUNT(DISTINCT value)
COUNT(DISTINCT value)
