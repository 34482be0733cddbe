-- says: Mean of {value} over {rows}
-- takes: number
-- merged: SUM(value) / NULLIF(COUNT(value), 0)
AVG(value)
