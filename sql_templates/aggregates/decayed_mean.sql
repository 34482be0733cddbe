-- says: Mean of {value} over {rows}, with weights that halve each eighth of that time
-- takes: number
-- rows: span
SUM(value * POWER(0.5, 8 * age / span))
  / SUM(CASE WHEN value IS NOT NULL THEN POWER(0.5, 8 * age / span) END)
