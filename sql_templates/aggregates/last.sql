-- says: Latest {value} among {rows}
-- takes: number, code
-- rows: latest
-- merged: MAX(value)
MAX(value)
