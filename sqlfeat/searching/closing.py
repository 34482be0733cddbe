"""How much of a budget must be left when the strategy stops."""

from collections.abc import Sequence

from sqlfeat.features.feature import Feature
from sqlfeat.searching.labels import Labels
from sqlfeat.searching.state import Search

_MARGIN = 1.3
_FIXED_SECONDS = 1.3
_SECONDS_PER_FEATURE = 0.015  # compiling, describing and plotting it
_SECONDS_PER_VALUE = 1.2e-6  # fitting the final models on it, and saving it


def closing_seconds(search: Search, features: Sequence[Feature], labels: Labels) -> float:
    """The time to compute the features for all label rows, fit the final model and write the results."""
    sample, evaluator = search.sample, search.evaluator
    database = evaluator.log.seconds_for(evaluator.cost_on(labels.total, features))
    columns = len(features) + 2 * sample.baseline.shape[1] + 5
    values = columns * (len(labels.rows) * max(search.learner.objective.classes - 1, 1) + labels.total / 5)
    return float(
        _FIXED_SECONDS
        + _MARGIN * database
        + _SECONDS_PER_FEATURE * len(features)
        + _SECONDS_PER_VALUE * values
    )
