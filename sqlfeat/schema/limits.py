"""The stated limits. Each is far above what a real job needs, and is checked before any long work."""

TASK_FILE_BYTES = 2_000_000
TABLES_TO_INFER = 2_000  # tables among which links are sought
TABLES_IN_TASK = 500  # tables linked to the label table
COLUMNS_IN_TABLE = 1_600  # the widest table that Postgres can store
DEPTH = 6  # links between the label table and the farthest table that is read
CUTOFFS_IN_RECIPE = 5_000
ROWS_IN_RECIPE = 200_000_000  # entities times cutoffs
ITEMS_RECOMMENDED = 100  # to one entity
