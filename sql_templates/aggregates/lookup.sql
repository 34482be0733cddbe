-- says: The {value} of {rows}
-- takes: number, code
-- rows: one
MAX(value)
