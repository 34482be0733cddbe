"""Connection strings, without what would let a reader connect."""

import re

_IN_URL = re.compile(r"(:/+[^/:@\s]*:)\S*@")
_AS_OPTION = re.compile(r"((?:password|token|secret)\s*=\s*)('(?:\\.|[^'])*'?|(?:\\.|[^\s])+)", re.IGNORECASE)


def masked(text: str) -> str:
    return _AS_OPTION.sub(r"\1***", _IN_URL.sub(r"\1***@", text))


class Secretive(str):
    """A connection string that may be shown."""

    def __repr__(self) -> str:
        return repr(masked(self))
