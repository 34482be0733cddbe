"""A server's URL, taken apart. No message repeats it, since it may hold a password."""

from collections.abc import Collection
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from sqlfeat.errors import InputError


@dataclass(frozen=True)
class Address:
    host: str
    port: int | None
    user: str | None
    password: str | None = field(repr=False)
    database: str
    options: dict[str, str] = field(repr=False)

    @classmethod
    def parse(cls, url: str, options: Collection[str]) -> "Address":
        try:
            parts = urlsplit(url)
            port, database = parts.port, unquote(parts.path.removeprefix("/"))
            if "@" in parts.path + parts.query or parts.fragment or not (parts.hostname and database):
                raise ValueError
        except ValueError:
            raise InputError(
                f"database: the URL is not valid. Write {url.partition(':')[0]}://user@host:port/name, and "
                "in a password write @ as %40, / as %2F, ? as %3F, # as %23 and % as %25."
            ) from None
        given = dict(parse_qsl(parts.query, keep_blank_values=True))
        if given.keys() - {*options}:
            raise InputError(
                f"database {database}: the URL has an unknown option. Use: {', '.join(options)}."
            )
        user, password = (text and unquote(text) for text in (parts.username, parts.password))
        return cls(parts.hostname, port, user, password, database, given)

    def refusal(self, reason: str) -> InputError:
        reason = reason.replace(self.password, "***") if self.password else reason
        return InputError(
            f"database {self.database}: {reason.rstrip('.')}. "
            "Check the host, port, database, user and password, and that the server is running."
        )
