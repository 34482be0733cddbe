SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND SUBSTR(name, 1, 7) <> 'sqlite_' ORDER BY name
