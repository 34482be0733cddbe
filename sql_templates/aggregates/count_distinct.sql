-- says: Number of distinct {values} among {rows}
-- takes: item
-- unit: count
-- empty: 0
-- merged: COUNT(DISTINCT value)
COUNT(DISTINCT value)
