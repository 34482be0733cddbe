"""Ways to reach a database, and runs that meet each other there."""

import os
import shutil
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit
from uuid import uuid4

import pandas as pd
import psycopg
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr

import sqlfeat
from sqlfeat import InputError, cli
from sqlfeat.execution import pieces
from sqlfeat.schema.model import Type
from tests.cases.harness import Case
from tests.cases.test_engines import shifted_amounts, small_plan
from tests.conftest import unavailable
from tests.support.postgres_server import free_port


@pytest.mark.parametrize("exists", [True, False])
def test_appends_at_once_add_each_row_once(store, exists):
    plan = small_plan(Case(store))
    if store.dialect == "postgres":
        name = urlsplit(store.source).path[1:]
        store.sql(f"ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read'")
        store.sql(
            "ALTER TABLE events RENAME TO stored; "
            "CREATE VIEW events AS SELECT stored.* FROM stored, pg_sleep(0.2)"
        )
    if exists:
        plan.to_table(store.source, "features", as_of="2023-01-06")
    with store.connection(), ThreadPoolExecutor(2) as pool:
        counts = pool.map(lambda _: plan.to_table(store.source, "features", if_exists="append"), range(2))
        assert sorted(counts) == [0, 2]
    assert store.sql("SELECT COUNT(*) FROM features WHERE cutoff = '2023-01-09'") == [(2,)]


def test_libpqs_own_connection_string(postgres_store, capsys):
    plan, url = small_plan(Case(postgres_store)), urlsplit(postgres_store.source)
    given = (
        f"host={url.hostname} port = {url.port} dbname={url.path[1:]} user=postgres password = {url.password}"
    )
    assert plan.transform(given).sort_by("n")["f0"].to_pylist() == [10, 0]
    for wrong in (f"{given} dbname=none", f"{given} colour=red", f"{given} user='open"):
        assert cli.run(["inspect", wrong]) == 2
        assert url.password not in capsys.readouterr().err


@pytest.mark.parametrize(
    "source", ["postgresql://me:hunter2@db/shop", "host=db password = 'a hunter2'", "sc://db/;token=hunter2"]
)
def test_a_transformer_never_shows_a_password(source):
    transformer = sqlfeat.FeatureTransformer("", sqlfeat.Task(table="t", target="y")).set_params(db=source)
    pipeline = make_pipeline(transformer)
    assert "hunter2" not in repr(transformer) + repr(pipeline) + estimator_html_repr(pipeline)
    assert transformer.get_params()["db"] == source


def test_a_transformer_takes_a_categorical_key(local_case):
    transformer = sqlfeat.FeatureTransformer(local_case.store.source, plan=small_plan(local_case))
    frame = pd.DataFrame({"user_id": pd.Categorical([2, 1]), "cutoff": pd.Timestamp("2023-01-09")})
    assert transformer.fit_transform(frame).tolist() == [[0], [10]]
    assert transformer.feature_names_in_.tolist() == ["user_id", "cutoff"]


@contextmanager
def pooler(url, mode):
    """PgBouncer, with two connections to the server."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        unavailable("PgBouncer is not installed.")
    server, port = urlsplit(url), free_port()
    with TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        (settings := Path(folder, "pool.ini")).write_text(
            f"[databases]\npool = host={server.hostname} port={server.port} dbname={server.path[1:]} "
            f"user={server.username} password={server.password}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = {mode}\ndefault_pool_size = 2\n"
        )
        account = {"user": "nobody"} if os.geteuid() == 0 else {}
        with subprocess.Popen([program, "--quiet", settings], **account) as running:
            try:
                for _ in range(100):
                    with (
                        suppress(psycopg.OperationalError),
                        psycopg.connect(pooled := f"postgresql://any@127.0.0.1:{port}/pool"),
                    ):
                        break
                    time.sleep(0.05)
                yield pooled
            finally:
                running.kill()


@contextmanager
def hindered(store, obstacle):
    role, url = f"reader_{uuid4().hex}", urlsplit(store.source)
    store.sql(f"CREATE ROLE {role} LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
    if obstacle.endswith("pool"):
        with pooler(store.source, obstacle.split()[0]) as pooled:
            yield pooled
    elif obstacle == "several hosts":
        yield f"postgresql://{role}@127.0.0.1:{free_port()},127.0.0.1:{url.port}{url.path}?load_balance_hosts=random"
    else:
        store.sql(f"ALTER ROLE {role} {obstacle}")
        yield store.url_for(role)


@pytest.mark.parametrize(
    ("obstacle", "warning"),
    [
        ("SET idle_in_transaction_session_timeout = '1s'", "idle transactions end after 1s"),
        ("CONNECTION LIMIT 2", "only 2 of 3"),
        ("session pool", "only 2 of 3"),
        ("transaction pool", "cannot all hold one snapshot"),
        ("several hosts", None),
    ],
)
def test_several_connections_make_do_with_what_there_is(
    postgres_store, monkeypatch, recwarn, obstacle, warning
):
    monkeypatch.setattr(pieces, "_FEWEST_VALUES", 0)
    monkeypatch.setattr("sqlfeat.engines.postgres.database._SECONDS_TO_ANSWER", 1)
    shifted_amounts(case := Case(postgres_store))
    with hindered(postgres_store, obstacle) as url, sqlfeat.connect(url, connections=3) as db:
        result = sqlfeat.search(db, case.task, max_candidates=30)
    assert (result.test > 0.95, len(result.table)) == (True, 300)
    said = [str(caught.message) for caught in recwarn if "connection" in str(caught.message)]
    assert [warning in message for message in said] == [True] * bool(warning)


@pytest.fixture
def sqlite_file(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "my shop?.db")) as connection, connection:
        connection.executescript(
            """CREATE TABLE Users (id INTEGER PRIMARY KEY, vip BOOLEAN, born DATE, note, blank TEXT);
            CREATE TABLE "o""rders" (buyer REFERENCES users, placed DATETIME, amount REAL);
            CREATE TABLE labels (who INTEGER REFERENCES USERS (ID), cutoff TIMESTAMP, y INTEGER);
            CREATE VIEW broken AS SELECT * FROM gone"""
        )
        for n in range(5_000):
            connection.execute(
                "INSERT INTO users VALUES (?, 1, '1990-01-31', ?, NULL)", [n, n if n < 4_999 else "x"]
            )
            connection.execute('INSERT INTO "o""rders" VALUES (?, \'2023-01-05 09:00\', ?)', [n, n % 2 * 5])
            connection.execute("INSERT INTO labels VALUES (?, '2023-01-09T00:00:00', ?)", [n, n % 2])
    return path


def test_a_sqlite_file(sqlite_file):
    before = sqlite_file.read_bytes()
    with sqlfeat.connect(sqlite_file) as db:
        catalog = db.catalog()
        result = sqlfeat.search(
            db, sqlfeat.Task(table="labels", target="y", time="cutoff"), max_candidates=20
        )
    types = [column.type for column in catalog.table("Users").columns]
    assert types == [Type.INTEGER, Type.BOOLEAN, Type.DATE, Type.TEXT, Type.TEXT]
    assert [link.child_columns + link.parent_columns for link in catalog.links] == [
        ("who", "id"),
        ("buyer", "id"),
    ]
    assert result.test == 1
    assert any("broken" in warning for warning in result.warnings)
    assert (sqlite_file.read_bytes(), list(sqlite_file.parent.iterdir())) == (before, [sqlite_file])
    with pytest.raises(InputError, match="is a SQLite file"):
        result.plan.to_table(sqlite_file, "features")


def test_a_damaged_sqlite_file(sqlite_file):
    sqlite_file.write_bytes(sqlite_file.read_bytes()[:120])
    with pytest.raises(InputError, match="malformed"):
        sqlfeat.connect(sqlite_file)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_csv_file_in_another_encoding(tmp_path, capsys, encoding):
    (tmp_path / "shops.csv").write_bytes("id;café €\n1;Müller\n2;Bäcker\n".encode(encoding))
    assert cli.run(["inspect", str(tmp_path)]) == 2
    assert "--encoding cp1252" in capsys.readouterr().err
    assert cli.run(["inspect", str(tmp_path), "--encoding", encoding]) == 0
    assert "café €" in capsys.readouterr().out
    assert cli.run(["inspect", str(tmp_path), "--encoding", "klingon"]) == 2
