-- says: Trend in {value}, per {unit}, over {rows}
-- takes: number
-- unit: none
-- rows: span
CASE
  WHEN MAX(CASE WHEN value IS NOT NULL THEN age END) - MIN(CASE WHEN value IS NOT NULL THEN age END) > 1e-5
  THEN REGR_SLOPE(value, -age)
END
