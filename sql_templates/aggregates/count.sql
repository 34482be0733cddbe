-- says: Number of {rows}
-- unit: count
-- tried: first
-- empty: 0
-- merged: COUNT(*)
COUNT(*)
