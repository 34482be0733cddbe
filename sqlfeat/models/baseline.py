"""A column that is nearly the answer, such as the last reading, from which trees learn only the rest.

Trees cannot follow a number beyond the range that they saw. So the baseline is itself written as a tree: a
fine staircase that reaches far beyond that range. The model stays plain XGBoost, and its SQL needs no more.
"""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from sqlfeat.models.fitting import Floats, Truth

if TYPE_CHECKING:
    from xgboost import Booster

_STRONG = 0.5  # of a constant's error, at most
_STEPS_WITHIN, _STEPS_BEYOND, _REACH = 256, 255, 3  # it reaches so many ranges beyond each end
_NO_PARENT = 2**31 - 1


@dataclass(frozen=True)
class Baseline:
    column: int
    edges: Floats
    levels: Floats  # one for each step, and a last for NULL

    @classmethod
    def strongest(cls, x: Floats, truth: Truth) -> Baseline | None:
        usual = truth.median(truth.y)
        errors = [truth.mean(np.abs(truth.y - np.nan_to_num(values, nan=usual))) for values in x.T]
        is_strong = min(errors) < _STRONG * truth.mean(np.abs(truth.y - usual))
        return cls.of(x, truth, int(np.argmin(errors))) if is_strong else None

    @classmethod
    def of(cls, x: Floats, truth: Truth, column: int) -> Baseline:
        shares = np.linspace(0, 1, _STEPS_WITHIN // 2)
        low, *_, high = quantiles = np.nanquantile(x[:, column].astype(float), shares, method="nearest")
        # Steps grow away from the range, so that their error stays a small share of the distance.
        beyond = (high - low) * (np.geomspace(0.1, _REACH + 0.1, _STEPS_BEYOND) - 0.1)
        levels = np.r_[low - beyond, quantiles, low + (high - low) * shares, high + beyond]
        levels = np.unique(levels.astype(np.float32))
        edges = (levels[:-1] / 2 + levels[1:] / 2).astype(np.float32)
        return cls(column, edges, np.r_[levels, truth.median(truth.y)])

    def rest(self, x: Floats, truth: Truth) -> Truth:
        return Truth(truth.y - self.levels[self._steps(x)], truth.weights)

    def added_to(self, booster: Booster, x: Floats, truth: Truth) -> Booster:
        """Its weights and its gain are put on the others' scale, for Shapley values and importance."""
        saved = json.loads(booster.save_raw("json"))
        model = saved["learner"]["gradient_booster"]["model"]
        first, *_ = trees = model["trees"]
        counts = np.bincount(self._steps(x), truth.weights, len(self.levels)) + 1e-6
        staircase = self._tree(counts / counts.sum() * first["sum_hessian"][0])

        rest, usual = self.rest(x, truth), truth.median(truth.y)
        before, after = truth.mean(np.abs(truth.y - usual)), truth.mean(np.abs(rest.y))
        left = truth.mean(np.abs(rest.y - booster.inplace_predict(x)))
        gained = sum(sum(tree["loss_changes"]) for tree in trees) or 1.0
        staircase["loss_changes"][0] = gained * (before - after) / max(after - left, before / 1000)

        size = {"num_nodes": str(len(staircase["parents"])), "num_deleted": "0"}
        trees.append(first | staircase | {"id": len(trees), "tree_param": first["tree_param"] | size})
        model["tree_info"].append(0)
        model["iteration_indptr"].append(len(trees))
        model["gbtree_model_param"]["num_trees"] = str(len(trees))
        return type(booster)(model_file=bytearray(json.dumps(saved).encode()))

    def _steps(self, x: Floats) -> np.ndarray:
        values = x[:, self.column]
        return np.where(np.isnan(values), len(self.levels) - 1, self.edges.searchsorted(values, "right"))

    def _tree(self, weights: Floats) -> dict[str, list[Any]]:
        """Breadth first, as XGBoost numbers its nodes. The last step is split off first, and takes NULL."""
        tree, edges = defaultdict[str, list[Any]](list), np.r_[self.edges, np.finfo(np.float32).max]
        nodes = [(0, len(self.levels), _NO_PARENT)]
        for number, (start, end, parent) in enumerate(nodes):
            is_leaf, middle = end - start == 1, (start + end) // 2 if number else end - 1
            facts = {
                "parents": parent,
                "left_children": -1 if is_leaf else len(nodes),
                "right_children": -1 if is_leaf else len(nodes) + 1,
                "split_indices": 0 if is_leaf else self.column,
                "split_conditions": float(self.levels[start] if is_leaf else edges[middle - 1]),
                "split_type": 0,
                "default_left": 0,
                "base_weights": 0.0,
                "loss_changes": 0.0,
                "sum_hessian": float(weights[start:end].sum()),
            }
            for name, value in facts.items():
                tree[name].append(value)
            nodes += [] if is_leaf else [(start, middle, number), (middle, end, number)]
        return tree
