-- says: Latest {value} among {rows}
-- takes: number, code
-- tried: first
-- rows: latest
-- merged: MAX(value)
MAX(value)
