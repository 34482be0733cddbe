"""Throwaway MySQL and MariaDB servers. `python -m tests.support.mysql_servers` installs both in .venv."""

import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from getpass import getuser
from os import environ
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.postgres_server import free_port

PREFIXES = {name: Path(sys.prefix) / name for name in ("mysql", "mariadb")}
PROGRAMS = {"mysql": PREFIXES["mysql"] / "bin/mysqld", "mariadb": PREFIXES["mariadb"] / "usr/sbin/mariadbd"}
HOW_TO_INSTALL = "`make test-all` installs it. MySQL comes from conda-forge, and MariaDB from Debian."
DEBIAN_PACKAGES = "mariadb-server-core", "mariadb-client-core", "libaio1", "liburing2"
# Not UTC, so that SQL which depends on the zone fails. Its clocks change, too.
ZONE = "America/New_York"
QUICK = "--skip-log-bin --innodb-flush-log-at-trx-commit=0 --innodb-doublewrite=0 --innodb-file-per-table=0"


@contextmanager
def running_server(name: str, *options: str) -> Iterator[str]:
    """Start a server in a temporary folder, and give its superuser's URL."""
    import pymysql

    prefix, port, password = PREFIXES[name], free_port(), secrets.token_hex(12)
    libraries = ":".join(map(str, prefix.glob("usr/lib/*-linux-gnu")))
    run = {
        "env": environ | {"TZ": ZONE, "LD_LIBRARY_PATH": libraries},
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.DEVNULL,
    }
    with TemporaryDirectory(prefix=f"sqlfeat-{name}-") as folder:
        common = ["--no-defaults", f"--user={getuser()}", f"--datadir={folder}/data"]
        if name == "mysql":
            subprocess.run([PROGRAMS[name], *common, "--initialize-insecure"], check=True, **run)
            own = ["--mysqlx=OFF", "--performance-schema=OFF"]
        else:
            own = [f"--basedir={prefix}/usr", "--character-set-server=utf8mb4"]
            first = ["--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve"]
            subprocess.run([prefix / "usr/bin/mariadb-install-db", *common, *own, *first], check=True, **run)
        Path(folder, "init.sql").write_text(
            f"DROP USER IF EXISTS root@'127.0.0.1', root@'::1';\n"
            f"ALTER USER root@localhost IDENTIFIED BY '{password}';\n"
        )
        places = [
            f"--{option}={folder}/{file}"
            for option, file in (("socket", "socket"), ("pid-file", "pid"), ("init-file", "init.sql"))
        ]
        address = ["--bind-address=127.0.0.1", f"--port={port}", "--local-infile=1"]
        with subprocess.Popen(
            [PROGRAMS[name], *common, *own, *places, *address, *QUICK.split(), *options], **run
        ) as server:
            try:
                while server.poll() is None:
                    with (
                        suppress(pymysql.OperationalError),
                        pymysql.connect(host="127.0.0.1", port=port, user="root", password=password),
                    ):
                        break
                    time.sleep(0.1)
                else:
                    raise RuntimeError(f"{name} ended with code {server.returncode}")
                yield f"mysql://root:{password}@127.0.0.1:{port}/mysql"
            finally:
                server.kill()


def install() -> None:
    """Neither is installed for the whole machine, so no service starts."""
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda and not PROGRAMS["mysql"].exists():
        channel = ["--override-channels", "--channel", "conda-forge"]
        subprocess.run(
            [conda, "create", "-qy", "--prefix", PREFIXES["mysql"], *channel, "mysql-server"], check=True
        )
    if shutil.which("apt-get") and not PROGRAMS["mariadb"].exists():
        with TemporaryDirectory() as folder:
            subprocess.run(["apt-get", "download", "-qq", *DEBIAN_PACKAGES], check=True, cwd=folder)
            for package in Path(folder).iterdir():
                subprocess.run(["dpkg", "--extract", package, PREFIXES["mariadb"]], check=True)


if __name__ == "__main__":
    install()
