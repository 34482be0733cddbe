"""The closing summary, as lines of text."""

from sqlfeat.report.findings import Findings, figure

_TOP = 5


def summary(findings: Findings) -> list[str]:
    outcome, scores = findings.outcome, findings.outcome.scores
    interval = f"  (95% interval {' to '.join(map(figure, scores.interval))})" if scores.interval else ""
    lines = [
        findings.verdict,
        f"  {findings.metric} without features  {figure(scores.baseline)}",
        f"  {findings.metric} with features     {figure(findings.score)}{interval}",
        f"  {findings.basis}",
        f"  {outcome.candidates_evaluated:,} candidates were tried in {findings.seconds:.0f} s.",
        *([f"  {findings.stop}"] if findings.stop else []),
    ]
    top = sorted(outcome.plan.features, key=lambda name: -outcome.importance.get(name, 0))[:_TOP]
    if top:
        lines += ["", "The features that matter most:"]
    for name in top:
        lines += [f"{outcome.importance.get(name, 0):5.0%}  {name}", f"       {outcome.plan.describe(name)}"]
    return lines
