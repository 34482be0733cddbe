"""The numbers that steer the default search."""

from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Tuning:
    # Effort. Work is in the compiler's units: one pair of rows joined and counted.
    rounds: int = 7
    round_work: float = 1.3e8  # at least: a round may cost a share of the first look at the near tables
    share_of_first_look: float = 0.5
    column_work: float = 2e5  # to compile, plan and screen one column takes as long as this many pairs
    least_progress: float = 0.001  # of the loss. A round that gains less counts as idle.
    patience: int = 3  # idle rounds in a row: one or two are often just a poor choice of joins
    screening_rows: int = 15_000  # a gain that so many rows cannot show is worth under 0.001 AUC

    # Proposals.
    bodies_in_view: int = 600  # a path may tell nothing until it closes on the label row, three joins out
    path_decay: float = 0.3  # of a join's prior, for each further one-to-many step; its root for a look-up
    width: int = (
        120  # columns of a first look at a table next to the label row; a quarter of that further out
    )
    windows: int = 4  # of one aggregate in a first look. A helpful window's neighbours are tried later.

    # Screening.
    shortlist: int = 400  # columns are screened again by each new model, at a tenth of a query's cost
    admitted: int = 24  # to one cross-validation, so that three rounds fill a plan
    challengers: int = 6  # these and widening stand in for each other: without both, some tasks lose 0.01 AUC
    partners: int = 12  # that each helpful feature is compared with
    false_discoveries: float = 0.5  # among the admitted: cross-validation follows, so a useless one is cheap
    false_plans: float = 0.005  # the chance that a test of significance lets pure noise through
    class_correlation: float = 0.02  # between the residuals of one class at one cutoff: a usual one in polls
    # On a gain, for each choice in a feature beyond a plain one's: each multiplies the candidates. Without
    # test rows, 2 did 0.001 AUC better than 1 in the mean, and 5 did worse than either.
    choice_penalty: float = 2.0

    # Selection.
    step: float = 0.2  # of boosting: smaller steps choose no better features, and take longer
    runners_up: int = 200  # that are judged again on all rows, beside the plan
    runners_up_rounds: float = 2  # what they may cost, in rounds
    reading_cost: float = 0.04  # of a gain, for each table, condition or operation that a reader must follow
    cost_elasticity: float = 0.2  # a feature that costs 30 times as much to apply must gain twice as much
    tolerance: float = 0.001  # of the loss, that may be given up for a smaller plan
    reviewable: int = 25  # features. On 16 tasks, holding longer plans to a higher standard cost no score.

    def scaled(self, effort: float) -> Self:
        """Less effort makes rounds smaller, and more makes more of them."""
        size, length = min(effort, 1), max(effort, 1)
        return replace(
            self,
            rounds=round(self.rounds * length),
            patience=round(self.patience * length),
            runners_up_rounds=self.runners_up_rounds * length,
            round_work=self.round_work * size,
            share_of_first_look=self.share_of_first_look * size,
        )


TUNING = Tuning()
