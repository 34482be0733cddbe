-- says: Whether there are any {rows}
-- empty: 0
-- merged: CASE WHEN COUNT(*) > 0 THEN 1 ELSE 0 END
CASE WHEN COUNT(*) > 0 THEN 1 ELSE 0 END
