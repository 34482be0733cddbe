"""Finds predictive features inside your database and hands back leak-free SQL."""

from importlib import import_module
from typing import TYPE_CHECKING

from sqlfeat.errors import InputError, SqlfeatError

if TYPE_CHECKING:
    from sqlfeat.engines import connect
    from sqlfeat.plan import Plan
    from sqlfeat.result.model import Result
    from sqlfeat.result.predictor import predict
    from sqlfeat.result.running import score, search
    from sqlfeat.result.transformer import FeatureTransformer
    from sqlfeat.schema.task import Task

__all__ = [
    "FeatureTransformer",
    "InputError",
    "Plan",
    "Result",
    "SqlfeatError",
    "Task",
    "connect",
    "predict",
    "score",
    "search",
]
__version__ = "0.1.0"

# Each name is imported when first used, so that `import sqlfeat` and `sqlfeat --help` are quick.
_HOMES = {
    "connect": "sqlfeat.engines",
    "FeatureTransformer": "sqlfeat.result.transformer",
    "Plan": "sqlfeat.plan",
    "predict": "sqlfeat.result.predictor",
    "Result": "sqlfeat.result.model",
    "score": "sqlfeat.result.running",
    "search": "sqlfeat.result.running",
    "Task": "sqlfeat.schema.task",
}

if not TYPE_CHECKING:  # a type checker that saw this would accept any misspelt name

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'sqlfeat' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
