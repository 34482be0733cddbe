-- Model-written for speed, with what an analyst knows of this data: no delay is NULL, and delays are small
-- whole numbers, so running totals can be subtracted. One ASOF join reads them at all of a key's window edges.
WITH label AS (
  SELECT *, ROW_NUMBER() OVER () AS position FROM task_late
),

edges AS (
  SELECT position, carrier, origin, dest, hours, cutoff - hours * INTERVAL 1 HOUR AS edge
  FROM label, (VALUES (0), (3), (24), (168)) AS windows (hours)
),

by_origin AS (
  SELECT
    position,
    COALESCE(SUM(CASE hours WHEN 0 THEN n WHEN 3 THEN -n END), 0) AS origin_flights_3h,
    SUM(CASE hours WHEN 0 THEN total WHEN 3 THEN -total END)
      / NULLIF(origin_flights_3h, 0) AS origin_delay_3h,
    COALESCE(SUM(CASE hours WHEN 0 THEN n WHEN 24 THEN -n END), 0) AS origin_flights_1d,
    SUM(CASE hours WHEN 0 THEN total WHEN 24 THEN -total END)
      / NULLIF(origin_flights_1d, 0) AS origin_delay_1d,
    COALESCE(SUM(CASE hours WHEN 0 THEN n WHEN 168 THEN -n END), 0) AS origin_flights_7d,
    SUM(CASE hours WHEN 0 THEN total WHEN 168 THEN -total END)
      / NULLIF(origin_flights_7d, 0) AS origin_delay_7d
  FROM edges
  ASOF LEFT JOIN (
    SELECT origin, departed_at, (COUNT(*) OVER w)::DOUBLE AS n, SUM(dep_delay::DOUBLE) OVER w AS total
    FROM departures
    WINDOW w AS (PARTITION BY origin ORDER BY departed_at)
  ) AS running ON running.origin = edges.origin AND departed_at < edge
  GROUP BY position
),

by_carrier AS (
  SELECT
    position,
    COALESCE(SUM(CASE hours WHEN 0 THEN n WHEN 3 THEN -n END), 0) AS carrier_flights_3h,
    SUM(CASE hours WHEN 0 THEN total WHEN 3 THEN -total END)
      / NULLIF(carrier_flights_3h, 0) AS carrier_delay_3h,
    COALESCE(SUM(CASE hours WHEN 0 THEN n WHEN 24 THEN -n END), 0) AS carrier_flights_1d,
    SUM(CASE hours WHEN 0 THEN total WHEN 24 THEN -total END)
      / NULLIF(carrier_flights_1d, 0) AS carrier_delay_1d,
    COALESCE(SUM(CASE hours WHEN 0 THEN n WHEN 168 THEN -n END), 0) AS carrier_flights_7d,
    SUM(CASE hours WHEN 0 THEN total WHEN 168 THEN -total END)
      / NULLIF(carrier_flights_7d, 0) AS carrier_delay_7d
  FROM edges
  ASOF LEFT JOIN (
    SELECT carrier, departed_at, (COUNT(*) OVER w)::DOUBLE AS n, SUM(dep_delay::DOUBLE) OVER w AS total
    FROM departures
    WINDOW w AS (PARTITION BY carrier ORDER BY departed_at)
  ) AS running ON running.carrier = edges.carrier AND departed_at < edge
  GROUP BY position
),

by_dest AS (
  SELECT
    position,
    COALESCE(SUM(CASE hours WHEN 0 THEN n WHEN 3 THEN -n END), 0) AS dest_flights_3h,
    SUM(CASE hours WHEN 0 THEN total WHEN 3 THEN -total END)
      / NULLIF(dest_flights_3h, 0) AS dest_delay_3h,
    COALESCE(SUM(CASE hours WHEN 0 THEN n WHEN 24 THEN -n END), 0) AS dest_flights_1d,
    SUM(CASE hours WHEN 0 THEN total WHEN 24 THEN -total END)
      / NULLIF(dest_flights_1d, 0) AS dest_delay_1d,
    COALESCE(SUM(CASE hours WHEN 0 THEN n WHEN 168 THEN -n END), 0) AS dest_flights_7d,
    SUM(CASE hours WHEN 0 THEN total WHEN 168 THEN -total END)
      / NULLIF(dest_flights_7d, 0) AS dest_delay_7d
  FROM edges
  ASOF LEFT JOIN (
    SELECT dest, departed_at, (COUNT(*) OVER w)::DOUBLE AS n, SUM(dep_delay::DOUBLE) OVER w AS total
    FROM departures
    WINDOW w AS (PARTITION BY dest ORDER BY departed_at)
  ) AS running ON running.dest = edges.dest AND departed_at < edge
  GROUP BY position
),

by_origin_carrier AS (
  SELECT
    position,
    COALESCE(SUM(CASE hours WHEN 0 THEN n WHEN 3 THEN -n END), 0) AS origin_carrier_flights_3h,
    SUM(CASE hours WHEN 0 THEN total WHEN 3 THEN -total END)
      / NULLIF(origin_carrier_flights_3h, 0) AS origin_carrier_delay_3h,
    COALESCE(SUM(CASE hours WHEN 0 THEN n WHEN 24 THEN -n END), 0) AS origin_carrier_flights_1d,
    SUM(CASE hours WHEN 0 THEN total WHEN 24 THEN -total END)
      / NULLIF(origin_carrier_flights_1d, 0) AS origin_carrier_delay_1d,
    COALESCE(SUM(CASE hours WHEN 0 THEN n WHEN 168 THEN -n END), 0) AS origin_carrier_flights_7d,
    SUM(CASE hours WHEN 0 THEN total WHEN 168 THEN -total END)
      / NULLIF(origin_carrier_flights_7d, 0) AS origin_carrier_delay_7d
  FROM edges
  ASOF LEFT JOIN (
    SELECT origin, carrier, departed_at, (COUNT(*) OVER w)::DOUBLE AS n, SUM(dep_delay::DOUBLE) OVER w AS total
    FROM departures
    WINDOW w AS (PARTITION BY origin, carrier ORDER BY departed_at)
  ) AS running ON running.origin = edges.origin AND running.carrier = edges.carrier AND departed_at < edge
  GROUP BY position
),

by_plane AS (
  SELECT
    position,
    dep_delay AS plane_last_delay,
    EPOCH(cutoff - departed_at) / 86400 AS plane_days_since_last,
    COALESCE(n, 0) AS plane_flights_ever,
    total / n AS plane_delay_ever
  FROM label
  ASOF LEFT JOIN (
    SELECT
      tailnum,
      departed_at,
      MAX(dep_delay) AS dep_delay,
      (SUM(COUNT(*)) OVER w)::DOUBLE AS n,
      SUM(SUM(dep_delay::DOUBLE)) OVER w AS total
    FROM departures
    GROUP BY tailnum, departed_at
    WINDOW w AS (PARTITION BY tailnum ORDER BY departed_at ROWS UNBOUNDED PRECEDING)
  ) AS running ON running.tailnum = label.tailnum AND departed_at < cutoff
),

-- Three hours touch at most four clock hours, which makes an equality to join on.
hours AS (
  SELECT position, origin, cutoff, EPOCH_US(cutoff) // 3600000000 - back AS hour FROM label, RANGE(4) AS r (back)
),

worst AS (
  SELECT position, MAX(dep_delay) AS origin_max_delay_3h
  FROM hours
  JOIN departures ON departures.origin = hours.origin AND EPOCH_US(departed_at) // 3600000000 = hour
  WHERE departed_at < cutoff AND departed_at >= cutoff - INTERVAL 3 HOUR
  GROUP BY position
),

recent_weather AS (
  SELECT position, SUM(precip) AS rain_3h, AVG(wind_speed) AS wind_3h
  FROM hours
  JOIN weather ON weather.origin = hours.origin AND EPOCH_US(observed_at) // 3600000000 = hour
  WHERE observed_at < cutoff AND observed_at >= cutoff - INTERVAL 3 HOUR
  GROUP BY position
),

last_weather AS (
  SELECT position, visib AS last_visibility
  FROM label
  ASOF JOIN weather ON weather.origin = label.origin AND observed_at < cutoff
)

SELECT * EXCLUDE (position) REPLACE (COALESCE(rain_3h, 0) AS rain_3h)
FROM label
LEFT JOIN by_origin USING (position)
LEFT JOIN by_carrier USING (position)
LEFT JOIN by_dest USING (position)
LEFT JOIN by_origin_carrier USING (position)
LEFT JOIN by_plane USING (position)
LEFT JOIN worst USING (position)
LEFT JOIN recent_weather USING (position)
LEFT JOIN last_weather USING (position)
ORDER BY position
