-- says: The {value} of {rows}
-- takes: number, code
-- tried: first
-- rows: one
MAX(value)
