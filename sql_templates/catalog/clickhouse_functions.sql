-- Functions that are not ClickHouse's own.
SELECT name FROM system.functions WHERE toString(origin) <> 'System'
