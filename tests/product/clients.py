"""Exported SQL, run the way that a user would run it, with nothing of sqlfeat's."""

import subprocess
from io import BytesIO
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv

from tests.support.postgres_server import find_programs
from tests.support.stores import Store


def through_client(store: Store, file: Path, schema: pa.Schema) -> pa.Table:
    if store.dialect == "duckdb":
        with duckdb.connect(store.source, read_only=True) as connection:
            return connection.sql(file.read_text()).to_arrow_table()
    if store.dialect != "postgres":
        columns = map(pa.array, zip(*store.sql(file.read_text()), strict=True))
        found = dict(zip(store.column_names, columns, strict=True))
        return pa.table({name: values.cast(schema.field(name).type) for name, values in found.items()})
    psql = [find_programs() / "psql", "--no-psqlrc", "--csv", "--set=ON_ERROR_STOP=1", "--file", file]
    printed = subprocess.run([*psql, store.source], capture_output=True, check=True).stdout
    options = pyarrow.csv.ConvertOptions(column_types=schema, true_values=["t"], false_values=["f"])
    return pyarrow.csv.read_csv(BytesIO(printed), convert_options=options)


def assert_same_rows(found: pa.Table, expected: pa.Table) -> None:
    """The first two columns tell the rows apart."""
    assert found.column_names == expected.column_names
    order = [(name, "ascending") for name in expected.column_names[:2]]
    found, expected = found.sort_by(order), expected.sort_by(order)
    for name in expected.column_names:
        if pa.types.is_floating(expected[name].type):
            np.testing.assert_allclose(found[name], expected[name], rtol=1e-5, atol=1e-6, err_msg=name)
        else:
            assert found[name].to_pylist() == expected[name].to_pylist(), name
