-- says: Mean {value} over {rows}
-- takes: number
-- tried: first
-- merged: SUM(value) / NULLIF(COUNT(value), 0)
AVG(value)
