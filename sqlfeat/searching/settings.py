"""What the user may choose about a search."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from numbers import Integral, Real
from typing import Any

from sqlfeat.errors import InputError


@dataclass(frozen=True)
class Settings:
    strategy: str = "auto"
    seed: int = 0
    max_features: int = 60
    max_candidates: int | None = None
    budget: float | None = None  # seconds
    model: Any = None  # a scikit-learn estimator, in place of XGBoost
    scoring: Any = None  # a scikit-learn scorer, or its name
    options: Mapping[str, Any] = field(default_factory=dict)  # the strategy's own

    def __post_init__(self) -> None:
        for name, least in (("seed", 0), ("max_features", 1), ("max_candidates", 1)):
            value = getattr(self, name)
            if value is None and name == "max_candidates":
                continue
            if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) < 2**31:
                raise InputError(f"{name}: found {value!r}. Give a whole number from {least} to {2**31 - 1}.")
        budget: object = self.budget
        if budget is not None and not (isinstance(budget, Real) and 0 < float(budget) < inf):
            raise InputError(f"budget: found {budget!r}. Give a number of seconds above 0.")
