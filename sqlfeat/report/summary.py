"""The closing summary, as lines of text."""

from sqlfeat.report.text import aligned, figure
from sqlfeat.report.verdict import Verdict

_TOP = 5


def summary(verdict: Verdict, run: str = "RUN", db: str = "DB") -> list[str]:
    """`run` and `db` are for the commands that it suggests."""
    outcome, scores, diagnostics = verdict.outcome, verdict.outcome.scores, verdict.diagnostics
    interval = f"  (95% interval {' to '.join(map(figure, scores.interval))})" if scores.interval else ""
    lines = [
        verdict.headline,
        f"  {verdict.metric} without features  {figure(scores.baseline)}",
        f"  {verdict.metric} with features     {figure(verdict.score)}{interval}",
        f"  {verdict.basis}",
        *([f"  {diagnostics.spread}"] if diagnostics and diagnostics.spread else []),
        *(f"  {line}" for line in (*verdict.ranking, *verdict.model)),
        *(f"  {line}" for line in (verdict.proof, verdict.protected, verdict.past_labels) if line),
        f"  {outcome.candidates_evaluated:,} candidates were tried in {verdict.seconds:.0f} s.",
        *([f"  {verdict.stop}"] if verdict.stop else []),
    ]
    if diagnostics and diagnostics.classes:
        lines += ["", diagnostics.classes, *(f"  {line}" for line in aligned(diagnostics.top))]
    if verdict.questions:
        lines += ["", "Questions. Until you answer, the plan and its score do without these:"]
    for number, question in enumerate(verdict.questions, start=1):
        lines.append(f"  {number}. {question.text}")
        if question.confirms:
            lines.append(f"     {question.command(run, db)}")
    top = sorted(outcome.plan.features, key=lambda name: -outcome.importance.get(name, 0))[:_TOP]
    if top:
        lines += ["", "The features that matter most:"]
    for name in top:
        lines += [f"{outcome.importance.get(name, 0):5.0%}  {name}", f"       {outcome.plan.describe(name)}"]
    return lines
