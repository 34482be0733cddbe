-- says: Trend in {value}, per {unit}, over {rows}
-- takes: number
-- rows: span
CASE
  WHEN MIN(CASE WHEN value IS NOT NULL THEN age END) < MAX(CASE WHEN value IS NOT NULL THEN age END)
  THEN REGR_SLOPE(value, -age)
END
