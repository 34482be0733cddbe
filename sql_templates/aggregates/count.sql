-- says: Number of {rows}
-- empty: 0
-- merged: COUNT(*)
COUNT(*)
