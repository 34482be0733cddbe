"""Each part is a module with `run(suite, records)`, which measures, and `report(records)`, in Markdown."""

PUBLISHED = (
    "peers",  # before `accuracy`, which reads its records
    "accuracy",
    "formula1",
    "kinds",
    "recommend",
    "strategies",
    "noise",
    "repeats",
    "same_features",
    "searched",
    "apply",
    "engines",
    "scale",
    "hot_key",
    "startup",
    "nightly",
    "predictions",
    "scorer",
    "monitor",
    "leaks",
    "inference",
)
# These judge a change to the search. Their tables are only printed.
PARTS = (*PUBLISHED, "speed", "rules", "planted")
