-- says: Sum of {value} over {rows}, with weights that halve each eighth of that time
-- takes: number
-- unit: total
-- empty: 0
-- rows: span
SUM(value * POWER(0.5, 8 * age / span))
