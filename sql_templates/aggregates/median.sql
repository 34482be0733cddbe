-- says: Median {value} over {rows}
-- takes: number
PERCENTILE_CONT(0.5) WITHIN GROUP (ORDER BY value)
