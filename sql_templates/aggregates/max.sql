-- says: Highest {value} among {rows}
-- takes: number
-- merged: MAX(value)
MAX(value)
