"""ClickHouse's HTTP interface in outline, before its engine in this process, so that commands can get a URL.

It shows that the client's requests are well formed. It knows nothing of log-ins, TLS or KILL QUERY.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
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
        try:
            if query.split()[0] in ("SELECT", "WITH", "DESCRIBE", "--"):
                status, answer = 200, self.server.engine.raw_query(query, settings=settings)
            else:
                status, answer = 200, b""
                self.server.engine.command(query, settings=settings)
        except ClickHouseError as error:
            status, answer = 500, str(error).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def _body(self) -> bytes:
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def bridged(engine: Client) -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.engine = engine
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"clickhouse://default@127.0.0.1:{server.server_port}/{engine.database}"
        finally:
            server.shutdown()
