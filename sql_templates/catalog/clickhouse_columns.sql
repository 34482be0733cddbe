-- The columns that `SELECT *` gives. To read a queue's table would use up its messages.
SELECT database, table, name, type
FROM system.columns
WHERE database NOT IN ('system', 'information_schema', 'INFORMATION_SCHEMA', '')
  AND NOT startsWith(table, '.inner')
  AND default_kind IN ('', 'DEFAULT')
  AND (database, table) NOT IN (
    SELECT database, name FROM system.tables
    WHERE engine IN ('Kafka', 'RabbitMQ', 'NATS', 'S3Queue', 'AzureQueue', 'FileLog')
  )
ORDER BY database, table, position
