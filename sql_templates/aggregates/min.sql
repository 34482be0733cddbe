-- says: Lowest {value} among {rows}
-- takes: number
-- merged: MIN(value)
MIN(value)
