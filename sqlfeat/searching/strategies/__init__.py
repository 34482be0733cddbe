"""Strategies by name. Each is a function of a `Search` or of a `Pool`, with its options as keywords."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from inspect import signature
from typing import Any

from sqlfeat.errors import InputError, suggestion
from sqlfeat.features.feature import Feature
from sqlfeat.searching.settings import SHARED_OPTIONS, checked_option
from sqlfeat.searching.state import Search, Strategy
from sqlfeat.searching.strategies.autofeature.candidate_tables import Pool

_HOMES = {
    "auto": "auto.auto",
    "streams": "streams.streams",
    "static": "streams.static",
    "bandit": "autofeature.bandit.bandit",
    "branch-dqn": "autofeature.dqn.branch_dqn",
    "dqn": "autofeature.dqn.flat_dqn",
    "none": "autofeature.baselines.no_features",
    "all": "autofeature.baselines.all_features",
    "random": "autofeature.baselines.random_features",
    "filter": "autofeature.baselines.filtered",
    "forward": "autofeature.baselines.forward",
    "backward": "autofeature.baselines.backward",
    "arda": "autofeature.arda.arda",
}
NAMES = tuple(_HOMES)


def find(name: str, options: Mapping[str, Any]) -> Strategy:
    """The strategy with its options set. They may be text, as on a command line."""
    function = _function(name)
    takes_pool = "pool" in signature(function).parameters
    known = [*_option_types(function), *(_option_types(Pool) if takes_pool else ()), *SHARED_OPTIONS]
    if unknown := [option for option in options if option not in known]:
        hint = suggestion(str(unknown[0]), known)
        raise InputError(f"option {unknown[0]}: {name} has no such option. {hint}")
    choose = _with_options(function, options)
    return partial(_on_pool, _with_options(Pool, options), choose) if takes_pool else choose


def _function(name: str) -> Callable[..., list[Feature]]:
    if name not in _HOMES:
        raise InputError(f"strategy {name}: there is no such strategy. {suggestion(str(name), NAMES)}")
    if name.endswith("dqn") and not find_spec("torch"):
        raise InputError(f"strategy {name}: it needs PyTorch. Install it with: pip install 'sqlfeat[dqn]'")
    module, _, attribute = _HOMES[name].rpartition(".")
    function: Callable[..., list[Feature]] = getattr(import_module(f"{__name__}.{module}"), attribute)
    return function


def _option_types(function: Callable[..., Any]) -> dict[str, Any]:
    parameters = signature(function).parameters.values()
    return {
        parameter.name: parameter.annotation
        for parameter in parameters
        if parameter.kind is parameter.KEYWORD_ONLY
    }


def _with_options(function: Callable[..., Any], options: Mapping[str, Any]) -> Callable[..., Any]:
    types = _option_types(function)
    own = {name: checked_option(name, value, types[name]) for name, value in options.items() if name in types}
    return partial(function, **own)


def _on_pool(
    open_pool: Callable[[Search], Pool], choose: Callable[[Pool], list[Feature]], search: Search
) -> list[Feature]:
    pool = open_pool(search)
    return pool.conclude(choose(pool))
