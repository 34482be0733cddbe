-- says: Whether there are any {rows}
-- single: Whether there is a row for {rows}
-- unit: none
-- empty: 0
-- rows: any
-- merged: CASE WHEN COUNT(*) > 0 THEN 1 ELSE 0 END
CASE WHEN COUNT(*) > 0 THEN 1 ELSE 0 END
