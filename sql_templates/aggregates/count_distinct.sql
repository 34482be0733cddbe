-- says: Number of distinct values of {value} among {rows}
-- takes: item
-- empty: 0
-- merged: COUNT(DISTINCT value)
COUNT(DISTINCT value)
