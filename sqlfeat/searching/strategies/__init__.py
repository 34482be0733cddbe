"""Strategies by name. Each is a function of a `Search`, whose keyword-only parameters are its options."""

from collections.abc import Mapping
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from inspect import signature
from typing import TYPE_CHECKING, Any

from sqlfeat.errors import InputError, suggestion
from sqlfeat.searching.settings import CLUSTERS, checked_option

if TYPE_CHECKING:
    from sqlfeat.searching.context import Strategy

_HOMES = {
    "auto": "auto.auto",
    "streams": "streams.streams",
    "static": "streams.static",
    "bandit": "bandit.bandit",
    "branch-dqn": "dqn.branch_dqn",
    "dqn": "dqn.flat_dqn",
    "none": "baselines.no_features",
    "all": "baselines.all_features",
    "random": "baselines.random_features",
    "filter": "baselines.filtered",
    "forward": "baselines.forward",
    "backward": "baselines.backward",
    "arda": "arda.arda",
}
NAMES = tuple(_HOMES)


def find(name: str, options: Mapping[str, Any]) -> "Strategy":
    """The strategy with its options set. They may be text, as on a command line."""
    if name not in _HOMES:
        raise InputError(f"strategy {name}: there is no such strategy. {suggestion(str(name), NAMES)}")
    module, _, attribute = _HOMES[name].partition(".")
    if module == "dqn" and not find_spec("torch"):
        raise InputError(f"strategy {name}: it needs PyTorch. Install it with: pip install 'sqlfeat[dqn]'")
    function = getattr(import_module(f"{__name__}.{module}"), attribute)
    parameters = signature(function).parameters.values()
    types = {each.name: each.annotation for each in parameters if each.kind is each.KEYWORD_ONLY}
    types["clusters"] = CLUSTERS  # any strategy takes it, and finds the relations in its graph
    for option in (each for each in options if each not in types):
        raise InputError(f"option {option}: {name} has no such option. {suggestion(str(option), types)}")
    checked = {option: checked_option(option, value, types[option]) for option, value in options.items()}
    checked.pop("clusters", None)
    return partial(function, **checked)
