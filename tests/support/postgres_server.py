"""A throwaway Postgres server. `python -m tests.support.postgres_server` installs one if there is none."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

CONDA_PREFIX = Path(sys.prefix) / "postgres"
HOW_TO_INSTALL = (
    "No Postgres server was found. Install one (`sudo apt-get install postgresql`, `brew install postgresql` "
    "or `conda install -c conda-forge postgresql`) and put its `initdb` on PATH."
)
SETTINGS = """
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
fsync = off
synchronous_commit = off
full_page_writes = off
autovacuum = off
"""
# The roles that tests make need no password. The superuser does, since it can run programs.
ACCESS = """
host all postgres 127.0.0.1/32 scram-sha-256
host all all 127.0.0.1/32 trust
"""


def find_programs() -> Path | None:
    """The folder of `initdb`, `pg_ctl` and `psql`. Debian keeps it off PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda p: -float(p.parent.name))
    folders = [os.environ.get("PATH", ""), *debian, CONDA_PREFIX / "bin"]
    initdb = shutil.which("initdb", path=os.pathsep.join(map(str, folders)))
    return Path(initdb).resolve().parent if initdb else None


@contextmanager
def running_server(programs: Path, settings: str = "") -> Iterator[str]:
    """Start a server in a temporary folder, and give its superuser's URL."""
    # Postgres refuses to run as root.
    account = {"user": "nobody"} if os.geteuid() == 0 else {}
    password, port = secrets.token_hex(12), free_port()
    with TemporaryDirectory(prefix="sqlfeat-postgres-") as folder:
        home = Path(folder)
        data = home / "data"

        def run(program: str, *arguments: str | Path) -> None:
            command = [programs / program, "--pgdata", data, *arguments]
            subprocess.run(command, check=True, cwd=home, stdout=subprocess.DEVNULL, **account)

        (home / "password").write_text(password)
        if account:
            for path in (home, home / "password"):
                shutil.chown(path, **account)
        run("initdb", "--username=postgres", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8",
            "--locale=C", "--no-sync")  # fmt: skip
        (data / "postgresql.auto.conf").write_text(f"{SETTINGS}{settings}\nport = {port}\n")
        (data / "pg_hba.conf").write_text(ACCESS)
        run("pg_ctl", "start", "--wait", "--log", home / "log")
        try:
            yield f"postgresql://postgres:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def install() -> None:
    """Install Debian's build as root, else conda-forge's inside the virtual environment."""
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if os.geteuid() == 0 and shutil.which("apt-get"):
        quiet = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        subprocess.run(["apt-get", "install", "-y", "-qq", "postgresql"], check=True, env=quiet)
    elif conda:
        channel = ["--override-channels", "--channel", "conda-forge"]
        subprocess.run([conda, "create", "-y", "--prefix", CONDA_PREFIX, *channel, "postgresql"], check=True)
    else:
        print(HOW_TO_INSTALL, file=sys.stderr)


if __name__ == "__main__" and not find_programs():
    install()
