-- says: Mean {value} over {rows}, with weights halving each eighth of that span
-- takes: number
-- rows: span
SUM(value * POWER(0.5, 8 * age / span))
  / SUM(CASE WHEN value IS NOT NULL THEN POWER(0.5, 8 * age / span) END)
