"""The peers' side of the part `same_features`, run by each peer's own Python: TOOL FOLDER OUT.parquet."""

import json
import sys
import time
from importlib import import_module
from pathlib import Path

import pandas as pd

FUNCTIONS = ["count", "sum", "mean", "min", "max", "std"]


def fastdfs(peer, entities: pd.DataFrame, labels: pd.DataFrame, events: dict[str, pd.DataFrame]):
    database = peer.create_rdb(
        {"entities": entities, **events},
        primary_keys={"entities": "entity", **dict.fromkeys(events, "id")},
        foreign_keys=[(name, "entity", "entities", "entity") for name in events],
        time_columns=dict.fromkeys(events, "moment"),
    )
    config = peer.DFSConfig(agg_primitives=FUNCTIONS)
    found = peer.compute_dfs_features(
        database, labels.copy(), {"entity": "entities.entity"}, "moment", config
    )
    found = found.sort_values("id").drop(columns=labels.columns)
    return found.rename(columns=lambda name: name.partition("entities.")[2])


def featuretools(peer, entities: pd.DataFrame, labels: pd.DataFrame, events: dict[str, pd.DataFrame]):
    tables = peer.EntitySet().add_dataframe(entities, "entities", index="entity")
    for name, rows in events.items():
        tables.add_dataframe(rows, name, index="id", time_index="moment")
        tables.add_relationship("entities", "entity", name, "entity")
    cutoffs = labels.rename(columns={"moment": "time"})
    found, _ = peer.dfs(
        entityset=tables,
        target_dataframe_name="entities",
        cutoff_time=cutoffs,
        include_cutoff_time=False,
        agg_primitives=FUNCTIONS,
        trans_primitives=[],
        max_depth=1,
    )
    return found.sort_values("id").drop(columns="id")


if __name__ == "__main__":
    tool, folder, out = sys.argv[1:]
    library = import_module(tool)
    frames = {path.stem: pd.read_parquet(path) for path in Path(folder).glob("*.parquet")}
    started = time.perf_counter()
    compute = {"fastdfs": fastdfs, "featuretools": featuretools}[tool]
    features = compute(library, frames.pop("entities"), frames.pop("labels").drop(columns="y"), frames)
    seconds = time.perf_counter() - started
    features.rename(columns=str.lower).to_parquet(out, index=False)
    print(json.dumps({"seconds": seconds, "features": features.shape[1]}))
