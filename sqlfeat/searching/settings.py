"""What the user may choose about a search."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from numbers import Integral, Real
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from sqlfeat.errors import InputError

MAX_CLUSTERS = 100
# Any strategy takes these, since they shape its graph.
SHARED_OPTIONS = {"clusters": Annotated[int, Field(ge=2, le=MAX_CLUSTERS)] | bool, "stale": bool}


@dataclass(frozen=True)
class Settings:
    strategy: str = "auto"
    seed: int = 0
    max_features: int = 60
    max_candidates: int | None = None
    budget: float | None = None  # seconds
    strict: bool = False
    model: Any = None  # a scikit-learn estimator, in place of XGBoost
    scoring: Any = None  # a scikit-learn scorer, or its name
    options: Mapping[str, Any] = field(default_factory=dict)  # the strategy's own, and SHARED_OPTIONS

    def __post_init__(self) -> None:
        for name, least in (("seed", 0), ("max_features", 1), ("max_candidates", 1)):
            value = getattr(self, name)
            if value is None and name == "max_candidates":
                continue
            if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) < 2**31:
                raise InputError(f"{name}: found {value!r}. Give a whole number from {least} to {2**31 - 1}.")
            object.__setattr__(self, name, int(value))  # NumPy's integers cannot be written as JSON
        budget: object = self.budget
        if budget is not None and not (isinstance(budget, Real) and 0 < float(budget) < inf):
            raise InputError(f"budget: found {budget!r}. Give a number of seconds above 0.")
        if not isinstance(self.options, Mapping):
            raise InputError(f"options: found {self.options!r:.80}. Give a dictionary.")
        for name in SHARED_OPTIONS:
            self._shared(name)

    @property
    def clusters(self) -> int:
        """False for no cluster relations, True for a k that suits each, or k itself."""
        return self._shared("clusters")

    @property
    def stale(self) -> bool:
        """Whether the tables will end long before the cutoffs to come."""
        return bool(self._shared("stale"))

    def _shared(self, name: str) -> int:
        value: int = checked_option(name, self.options.get(name, False), SHARED_OPTIONS[name])
        return value


def checked_option(name: str, value: object, kind: Any) -> Any:
    """The value as the type `kind`. It may be text, as on a command line."""
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        raise InputError(f"option {name}: found {value!r:.80}. {error.errors()[0]['msg']}.") from None
