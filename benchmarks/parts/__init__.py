"""Each part is a module with `run(suite, records)`, which measures, and `report(records)`, in Markdown."""

# `rate` and `accuracy` read the records of `peers`, and `postgres` those of `apply` and `accuracy`.
PARTS = (
    "startup",
    "apply",
    "accuracy",
    "peers",
    "rate",
    "same_features",
    "postgres",
    "scale",
    "hot_key",
    "strategies",
    "noise",
    "inference",
)
