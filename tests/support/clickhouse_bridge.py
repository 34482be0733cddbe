"""ClickHouse's HTTP interface in outline, before its engine in this process, so that commands can get a URL.

It shows that the client's requests are well formed. It knows nothing of log-ins, TLS or KILL QUERY.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import LifoQueue
from threading import Thread
from urllib.parse import parse_qsl, urlsplit

from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import ClickHouseError


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        settings = dict(parse_qsl(urlsplit(self.path).query))
        query = settings.pop("query", "") + self._body().decode()
        settings.pop("database", None)
        engine = self.server.free.get()
        try:
            if query.split()[0] in ("SELECT", "WITH", "DESCRIBE", "--"):
                status, answer = 200, engine.raw_query(query, settings=settings)
            else:
                status, answer = 200, b""
                engine.command(query, settings=settings)
        except ClickHouseError as error:
            status, answer = 500, str(error).encode()
        finally:
            self.server.free.put(engine)
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def _body(self) -> bytes:
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def bridged(*engines: Client) -> Iterator[str]:
    """It runs as many statements at once as it has engines. A lone statement gets the one last used."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.free = LifoQueue()
        for engine in reversed(engines):
            server.free.put(engine)
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"clickhouse://default@127.0.0.1:{server.server_port}/{engines[0].database}"
        finally:
            server.shutdown()
