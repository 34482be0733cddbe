"""The values of features and predictions, against those that the model knows."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sqlfeat.features.feature import Feature, aggregates
from sqlfeat.features.templates import Templates
from sqlfeat.models.fitting import Floats, Indices
from sqlfeat.monitoring.bands import Band, Kind, Statistic, Tally, shown, shown_range
from sqlfeat.monitoring.profile import FeatureProfile

_BATCH = 100  # consecutive rows, which differ from the rest as much as a night's batch may
_SHARE_MARGIN, _LEVEL_MARGIN, _GROWING_MARGIN = 0.5, math.log(3), math.log(20)
_WORDS: dict[Kind, str] = {
    "missing": "NULL",
    "zero": "0",
    "low": "in its lowest tenth",
    "high": "in its top tenth",
}


@dataclass(frozen=True)
class Drift:
    usual: tuple[float, ...]  # the shares of the rows in each bin, and of NULLs
    today: tuple[float, ...]
    evidence: str | None  # where it is beyond all that is ordinary

    @property
    def distance(self) -> float:
        """The total variation: the share of the rows that would have to change bins."""
        return float(np.abs(np.subtract(self.usual, self.today)).sum() / 2)


def grows(templates: Templates, feature: Feature) -> bool:
    """Whether it is bound to change as history gets longer."""
    return any(
        not aggregate.window and templates[aggregate.function].unit in ("count", "total", "time")
        for aggregate in aggregates(feature)
    )


def profile_of(values: Floats, is_growing: bool = False, is_sensitive: bool = False) -> FeatureProfile:
    """The values are in the order of their cutoffs. A decile is one of them, so sensitive ones get none."""
    known = values[~np.isnan(values)]
    has_deciles = len(known) and not is_sensitive
    deciles = np.quantile(known, np.arange(1, 10) / 10, method="lower").tolist() if has_deciles else []
    # A little above each, so that the noise of a sum moves no row across.
    edges = tuple(sorted({float(f"{edge + 1e-4 * abs(edge) + 1e-9:.6g}") for edge in deciles}))
    starts = np.arange(max(len(values) // _BATCH, 1)) * _BATCH
    bands = []
    for kind, terms in _terms(values, edges).items() if len(values) else ():
        if not (is_growing and kind in ("low", "high")):
            batches = _tally(terms, starts)
            level = _GROWING_MARGIN if is_growing else _LEVEL_MARGIN
            margin = level if kind == "level" else _SHARE_MARGIN
            bands.append(Band.of(Statistic(kind), batches, 1, margin))
    return FeatureProfile(edges, _shares(values, edges), tuple(filter(None, bands)))


def drift_of(profile: FeatureProfile, values: Floats, independent: float) -> Drift:
    """Rows with one key share their values, so only so many are `independent`."""
    terms, evidence = _terms(values, profile.edges), None
    for band in profile.bands:
        kind = band.measure.kind
        if evidence or kind not in terms or not len(values):
            continue
        tally = _tally(terms[kind], np.zeros(1, int))
        if band.is_broken_by(tally, independent)[0]:
            now, usual = shown(kind, tally.mean), shown_range(band)
            evidence = (
                f"has a typical size of {now}"
                if kind == "level"
                else f"is {_WORDS[kind]} in {now} of the rows"
            )
            evidence += f", where {usual} was usual"
    return Drift(profile.shares, _shares(values, profile.edges), evidence)


def _terms(values: Floats, edges: tuple[float, ...]) -> dict[Kind, Floats]:
    """Each measure is the mean of its terms that are not NaN."""
    values = values.astype(np.float64)
    is_missing, sizes = np.isnan(values), np.abs(values)
    tests: dict[Kind, NDArray[np.bool_]] = {"zero": sizes < 1e-9}
    if edges:
        tests |= {"low": values <= edges[0], "high": values > edges[-1]}
    return {
        "missing": is_missing * 1.0,
        **{kind: np.where(is_missing, np.nan, passed) for kind, passed in tests.items()},
        "level": np.log(np.where(sizes >= 1e-9, sizes, np.nan)),
    }


def _tally(terms: Floats, starts: Indices) -> Tally:
    """The sums for the batches of rows that begin at these positions."""
    counts = ~np.isnan(terms) * 1.0
    terms = np.where(counts, terms, 0)
    return Tally(terms, counts, terms**2).mapped(lambda each: np.add.reduceat(each, starts))


def _shares(values: Floats, edges: tuple[float, ...]) -> tuple[float, ...]:
    bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    return tuple((np.bincount(bins, minlength=len(edges) + 2) / max(len(values), 1)).round(4).tolist())
