"""Estimates of work, on which the search and the choice of a shape rest."""

from datetime import datetime, timedelta

import pyarrow as pa
import pytest

import sqlfeat
from sqlfeat.compiler.route import route
from sqlfeat.features.feature import LABEL, Body, Ref
from sqlfeat.inspection import resolve
from sqlfeat.searching.statistics import measure

ORDERS = 500


@pytest.mark.parametrize(("key", "share_left"), [("product", 1), ("invoice", 1 / 4)])
def test_lines_with_no_time_merge_only_within_their_invoice(key, share_left):
    times = [datetime(2024, 1, 1) + timedelta(hours=hour) for hour in range(ORDERS)]
    tables = {
        "products": pa.table({"id": range(5)}),
        "invoices": pa.table({"id": range(ORDERS), "placed": times}),
        "lines": pa.table({"invoice": [*range(ORDERS)] * 4, "product": sorted([*range(4)] * ORDERS)}),
        "labels": pa.table({"invoice": [0, 1], "product": [0, 1], "cutoff": times[-2:], "y": [0, 1]}),
    }
    task = sqlfeat.Task(
        table="labels",
        target="y",
        time="cutoff",
        tables={"products": {"key": "id"}, "invoices": {"key": "id", "time": "placed"}, "lines": {}},
        links=[
            {"from": f"{child}.{name}", "to": f"{name}s.id"}
            for child in ("lines", "labels")
            for name in ("invoice", "product")
        ],
    )
    with sqlfeat.connect(tables) as db:
        schema = measure(db, resolve(db, task).schema, None).schema
    lines = Body(("lines",), ((Ref(LABEL, key), Ref(0, key)),))
    assert route(schema, lines).instants == pytest.approx(share_left)
