-- says: Standard deviation of {value} over {rows}
-- takes: number
-- merged: SQRT(VAR_POP(value) * COUNT(value) / NULLIF(COUNT(value) - 1, 0))
STDDEV_SAMP(value)
