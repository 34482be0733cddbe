-- says: Sum of {value} over {rows}, with weights halving each eighth of that span
-- takes: number
-- unit: total
-- empty: 0
-- rows: span
SUM(value * POWER(0.5, 8 * age / span))
