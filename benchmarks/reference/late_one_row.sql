-- Model-written: the 52 features of late_plan.json for one flight, in that order, as an engineer would serve them.
-- $1 carrier, $2 tailnum, $3 origin, $4 dest, $5 cutoff, $6 distance.
SELECT
  c.mean_28d, c.mean_28d - o28.mean, c5.mean, c.sum_12h, c.sum_30min,
  cot.to_dest_2h::float8 / NULLIF(cot.count_2h, 0), route.count_15min, route.mean_28d - c.mean_28d,
  co_last.dep_delay, co.mean_1d, co.mean_1h, co5.mean,
  EXTRACT(EPOCH FROM t_last.departed_at - co_last.departed_at)::float8 / 86400, co.sum_1d, co.distance_1h,
  cot.count_15min::float8 / NULLIF(cot.count_2h, 0), cot.count_2h, cot.distance_12h, cot.sum_12h,
  cot.sum_30min - cot.sum_12h,
  DATE_PART('hour', $5::timestamp), DATE_PART('isodow', $5),
  back.count_2h - o.count_2h, back.sum_12h - o.sum_12h, back.sum_30min - o.sum_30min,
  ARRAY_POSITION('{ATL,ORD,LAX,BOS,MCO,CLT,FLL,SFO,MIA,DCA,DFW,DTW,RDU,TPA,DEN,PBI,IAH,MSP}'::text[], $4::text),
  d.mean_2h, d5.mean, d.from_origin_3h, t.on_route_1d - t.sum_1d,
  $6::float8 / NULLIF(c.distance, 0), $6 / NULLIF(t.distance_to_dest, 0),
  o.count_12h, o.count_2h::float8 / NULLIF(o.count_12h, 0), o.late_3h, o.decayed_12h,
  o.mean_30min, o.mean_30min - o.mean_1h, o.mean_30min / NULLIF(o.max_30min, 0),
  o.late_30min::float8 / NULLIF(o.count_30min, 0), o.early_3h::float8 / NULLIF(o.count_3h, 0), o.sum_3h,
  w.pressure, w.humid, w.precip, w.wind_dir,
  t_last.dep_delay, t_last.dep_delay - t.mean_1d, EXTRACT(EPOCH FROM $5 - t_last.departed_at)::float8 / 86400,
  EXTRACT(EPOCH FROM c5.latest - t_last.departed_at)::float8 / 86400, t.sum_1d,
  (SELECT year FROM planes WHERE tailnum = $2)
FROM (
  SELECT
    AVG(dep_delay)::float8 AS mean_28d,
    COALESCE(SUM(dep_delay) FILTER (WHERE departed_at >= $5 - INTERVAL '12 hours'), 0) AS sum_12h,
    COALESCE(SUM(dep_delay) FILTER (WHERE departed_at >= $5 - INTERVAL '30 minutes'), 0) AS sum_30min,
    (SELECT AVG(distance)::float8 FROM departures WHERE carrier = $1 AND departed_at < $5) AS distance
  FROM departures WHERE carrier = $1::text AND departed_at >= $5 - INTERVAL '28 days' AND departed_at < $5
) AS c, (
  SELECT AVG(dep_delay)::float8 AS mean
  FROM departures WHERE origin = $3::text AND departed_at >= $5 - INTERVAL '28 days' AND departed_at < $5
) AS o28, (
  SELECT
    COUNT(*) AS count_12h,
    COUNT(*) FILTER (WHERE age <= 3) AS count_3h,
    COUNT(*) FILTER (WHERE age <= 2) AS count_2h,
    COUNT(*) FILTER (WHERE age <= 0.5) AS count_30min,
    COALESCE(SUM(dep_delay), 0) AS sum_12h,
    COALESCE(SUM(dep_delay) FILTER (WHERE age <= 3), 0) AS sum_3h,
    COALESCE(SUM(dep_delay) FILTER (WHERE age <= 0.5), 0) AS sum_30min,
    AVG(dep_delay) FILTER (WHERE age <= 1)::float8 AS mean_1h,
    AVG(dep_delay) FILTER (WHERE age <= 0.5)::float8 AS mean_30min,
    MAX(dep_delay) FILTER (WHERE age <= 0.5) AS max_30min,
    COUNT(*) FILTER (WHERE age <= 3 AND dep_delay > 13) AS late_3h,
    COUNT(*) FILTER (WHERE age <= 0.5 AND dep_delay > 13) AS late_30min,
    COUNT(*) FILTER (WHERE age <= 3 AND dep_delay <= -5) AS early_3h,
    COALESCE(SUM(POWER(0.5, age / 1.5)), 0) AS decayed_12h
  FROM (
    SELECT dep_delay, DATE_PART('epoch', $5 - departed_at) / 3600 AS age
    FROM departures WHERE origin = $3 AND departed_at >= $5 - INTERVAL '12 hours' AND departed_at < $5
    OFFSET 0
  ) AS recent
) AS o, (
  SELECT
    COUNT(*) FILTER (WHERE departed_at >= $5 - INTERVAL '2 hours') AS count_2h,
    COALESCE(SUM(dep_delay), 0) AS sum_12h,
    COALESCE(SUM(dep_delay) FILTER (WHERE departed_at >= $5 - INTERVAL '30 minutes'), 0) AS sum_30min
  FROM departures WHERE origin = $4 AND departed_at >= $5 - INTERVAL '12 hours' AND departed_at < $5
) AS back, (
  SELECT
    AVG(dep_delay)::float8 AS mean_1d,
    COALESCE(SUM(dep_delay), 0) AS sum_1d,
    AVG(dep_delay) FILTER (WHERE departed_at >= $5 - INTERVAL '1 hour')::float8 AS mean_1h,
    COALESCE(SUM(distance) FILTER (WHERE departed_at >= $5 - INTERVAL '1 hour'), 0) AS distance_1h
  FROM departures
  WHERE carrier = $1 AND origin = $3 AND departed_at >= $5 - INTERVAL '1 day' AND departed_at < $5
) AS co, (
  SELECT
    COUNT(*) FILTER (WHERE departed_at >= $5 - INTERVAL '2 hours') AS count_2h,
    COUNT(*) FILTER (WHERE departed_at >= $5 - INTERVAL '2 hours' AND dest = $4) AS to_dest_2h,
    COUNT(*) FILTER (WHERE departed_at >= $5 - INTERVAL '15 minutes') AS count_15min,
    AVG(distance)::float8 AS distance_12h,
    COALESCE(SUM(dep_delay), 0) AS sum_12h,
    COALESCE(SUM(dep_delay) FILTER (WHERE departed_at >= $5 - INTERVAL '30 minutes'), 0) AS sum_30min
  FROM departures
  WHERE tailnum = $2::text AND carrier = $1 AND origin = $3
    AND departed_at >= $5 - INTERVAL '12 hours' AND departed_at < $5
) AS cot, (
  SELECT
    AVG(dep_delay)::float8 AS mean_28d,
    COUNT(*) FILTER (WHERE departed_at >= $5 - INTERVAL '15 minutes') AS count_15min
  FROM departures
  WHERE carrier = $1 AND origin = $3 AND dest = $4 AND departed_at >= $5 - INTERVAL '28 days' AND departed_at < $5
) AS route, (
  SELECT
    AVG(dep_delay) FILTER (WHERE departed_at >= $5 - INTERVAL '2 hours')::float8 AS mean_2h,
    COALESCE(SUM(dep_delay) FILTER (WHERE origin = $3), 0) AS from_origin_3h
  FROM departures WHERE dest = $4 AND departed_at >= $5 - INTERVAL '3 hours' AND departed_at < $5
) AS d, (
  SELECT
    AVG(dep_delay) FILTER (WHERE departed_at >= $5 - INTERVAL '1 day')::float8 AS mean_1d,
    COALESCE(SUM(dep_delay) FILTER (WHERE departed_at >= $5 - INTERVAL '1 day'), 0) AS sum_1d,
    COALESCE(SUM(dep_delay) FILTER (WHERE departed_at >= $5 - INTERVAL '1 day' AND origin = $3 AND dest = $4), 0)
      AS on_route_1d,
    AVG(distance) FILTER (WHERE dest = $4)::float8 AS distance_to_dest
  FROM departures WHERE tailnum = $2 AND departed_at >= $5 - INTERVAL '28 days' AND departed_at < $5
) AS t, (
  SELECT AVG(dep_delay)::float8 AS mean, MAX(departed_at) AS latest
  FROM departures
  WHERE carrier = $1 AND departed_at IN (
    SELECT DISTINCT departed_at FROM departures WHERE carrier = $1 AND departed_at < $5 ORDER BY 1 DESC LIMIT 5
  )
) AS c5, (
  SELECT AVG(dep_delay)::float8 AS mean
  FROM departures
  WHERE carrier = $1 AND origin = $3 AND departed_at IN (
    SELECT DISTINCT departed_at FROM departures
    WHERE carrier = $1 AND origin = $3 AND departed_at < $5 ORDER BY 1 DESC LIMIT 5
  )
) AS co5, (
  SELECT AVG(dep_delay)::float8 AS mean
  FROM departures
  WHERE dest = $4 AND departed_at IN (
    SELECT DISTINCT departed_at FROM departures WHERE dest = $4 AND departed_at < $5 ORDER BY 1 DESC LIMIT 5
  )
) AS d5, (
  SELECT
    (ARRAY_AGG(pressure ORDER BY observed_at DESC))[1] AS pressure,
    AVG(humid) AS humid, AVG(precip) AS precip, AVG(wind_dir)::float8 AS wind_dir
  FROM (SELECT * FROM weather WHERE origin = $3 AND observed_at < $5 ORDER BY observed_at DESC LIMIT 5) AS latest
) AS w
LEFT JOIN (
  SELECT dep_delay, departed_at FROM departures
  WHERE carrier = $1 AND origin = $3 AND departed_at < $5 ORDER BY departed_at DESC, dep_delay DESC LIMIT 1
) AS co_last ON TRUE
LEFT JOIN (
  SELECT dep_delay, departed_at FROM departures
  WHERE tailnum = $2 AND departed_at < $5 ORDER BY departed_at DESC, dep_delay DESC LIMIT 1
) AS t_last ON TRUE
