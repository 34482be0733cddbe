-- says: Number of {rows}, with weights halving each eighth of that span
-- unit: count
-- empty: 0
-- rows: span
SUM(POWER(0.5, 8 * age / span))
