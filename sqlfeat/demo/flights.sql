-- Times are UTC. A row's time is when it became known.
SET TimeZone = 'UTC';

CREATE TEMP TABLE flown AS
SELECT *, time_hour::TIMESTAMP + to_minutes(minute) AS scheduled_at
FROM read_csv(getvariable('csv').flights, nullstr = 'NA')
WHERE dep_delay IS NOT NULL AND month <= 6;

CREATE TABLE airlines AS
SELECT carrier, name FROM read_csv(getvariable('csv').airlines, header = true);

CREATE TABLE airports AS
SELECT faa, name, lat, lon, alt FROM read_csv(getvariable('csv').airports, nullstr = 'NA');

CREATE TABLE planes AS
SELECT tailnum, year AS built, manufacturer, engines, seats
FROM read_csv(getvariable('csv').planes, nullstr = 'NA');

CREATE TABLE weather AS
SELECT
  origin, time_hour::TIMESTAMP + INTERVAL 1 HOUR AS observed_at,
  temp, humid AS humidity, wind_speed, precip AS precipitation, pressure, visib AS visibility
FROM read_csv(getvariable('csv').weather, nullstr = 'NA', sample_size = -1)
WHERE month <= 6
ORDER BY ALL;

CREATE TABLE departures AS
SELECT scheduled_at + to_minutes(dep_delay) AS departed_at, carrier, tailnum, origin, dest, dep_delay AS delay
FROM flown
ORDER BY ALL;

-- One flight in eight, as it stood an hour before it was due.
CREATE TEMP TABLE due AS
SELECT
  scheduled_at - INTERVAL 1 HOUR AS asked_at, carrier, tailnum, origin, dest,
  hour AS local_hour, distance, dep_delay > 15 AS late
FROM flown
WHERE md5_number_lower(concat(carrier, flight, origin, scheduled_at)) % 8 = 0;

CREATE TABLE flights AS
FROM due WHERE asked_at < TIMESTAMP '2013-06-30' ORDER BY ALL;

-- The last day has no labels: rows to apply a plan to.
CREATE TABLE upcoming AS
SELECT * EXCLUDE (late) FROM due WHERE asked_at >= TIMESTAMP '2013-06-30' ORDER BY ALL;
