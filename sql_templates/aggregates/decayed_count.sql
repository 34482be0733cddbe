-- says: Number of {rows}, with weights that halve each eighth of that time
-- unit: count
-- empty: 0
-- rows: span
SUM(POWER(0.5, 8 * age / span))
