"""On the tasks where the peers take a while: feature values a second, and the score in the peers' time."""

from itertools import islice

from matplotlib.figure import Figure

import sqlfeat
from benchmarks.parts.peers import PEERS, finished_runs, measure_peer
from benchmarks.plans import graph_of, save_plan
from benchmarks.processes import Measured, finished
from benchmarks.records import Records, duration, figure, scored, table, usage
from benchmarks.suite import MAIN_TASKS, Suite

TASKS = MAIN_TASKS[:4]
PEERS_AGGREGATES = ("count", "sum", "mean", "min", "max", "std", "count_distinct", "since_last")


def rate(measured: Measured) -> float:
    return measured["features"] * measured["rows"] / measured["seconds"]


def _compute(suite: Suite, task: str, peers: dict[str, Measured]) -> Measured:
    """The fastest peer runs again, between two turns of ours, since a machine's speed drifts."""
    count = max(each["features"] for each in peers.values())
    fastest = max(peers, key=lambda peer: rate(peers[peer]))
    graph, folder = graph_of(suite.folder(task), sqlfeat.Task.load(suite.task_file(task))), suite.new_folder()
    alike = (each for each in graph.breadth_first() if each.function in PEERS_AGGREGATES)
    features = {f"f{number}": each for number, each in enumerate(islice(alike, count))}
    turn = "transform", save_plan(graph, features, folder), suite.folder(task), folder / "features.parquet"
    before, theirs, after = suite.timed(*turn), measure_peer(suite, task, fastest), suite.timed(*turn)
    if unfinished := [each for each in (before, theirs, after) if not finished(each)]:
        return unfinished[0]
    means = {name: (before[name] + after[name]) / 2 for name in ("seconds", "cpu_seconds")}
    return after | means | {"features": len(features), "peer": fastest, "peer_rate": rate(theirs)}


def _search(suite: Suite, task: str, peers: dict[str, Measured]) -> Measured:
    budget = min(each["seconds"] for each in peers.values())
    return suite.refereed_search(task, "--budget", budget) | {"budget": budget}


def run(suite: Suite, records: Records) -> None:
    for task in suite.tasks(TASKS):
        if not (peers := finished_runs(records, task)):
            print(f"{task}: no peer has finished it. Run the part `peers` first.")
            continue
        steps = {"compute": _compute, "search": _search}
        for step in suite.chosen(steps):
            records.take((task, step), steps[step], suite, task, peers)


def report(records: Records) -> str:
    rates, scores = [], []
    for task in TASKS:
        peers = finished_runs(records, task)
        if ours := records.finished(task, "compute"):
            fastest, theirs = ours["peer"], ours["peer_rate"]
            cells = [f"{ours['features']} features, {usage(ours)}", f"{rate(ours):,.0f}"]
            cells += [f"{theirs:,.0f} ({PEERS[fastest]})", f"**{rate(ours) / theirs:.0f}**"]
            rates.append([f"`{task}`", *cells])
        if peers and (ours := records.get(task, "search")):
            best = (max if ours.get("metric") == "auc" else min)(peer["score"] for peer in peers.values())
            cells = [f"{ours['budget']:.0f} s", duration(ours), f"**{scored(ours)}**", figure(best)]
            scores.append([f"`{task}`", *cells])
    return "\n\n".join(
        [
            table(["Task", "sqlfeat", "Its values a second", "The fastest peer's", "Ratio"], rates),
            *([_plot(records)] if rates else []),
            table(["Task", "Budget", "Time taken", "sqlfeat's score", "The best peer's"], scores),
        ]
    )


def _plot(records: Records) -> str:
    chart = Figure((6.5, 3.6), layout="constrained")
    axes, tools = chart.subplots(), {"sqlfeat": "sqlfeat", **PEERS}
    runs = [finished_runs(records, task) | {"sqlfeat": records.finished(task, "compute")} for task in TASKS]
    for place, (tool, name) in enumerate(tools.items()):
        values = [rate(each[tool]) / 1e6 if each.get(tool) else 0 for each in runs]
        bars = axes.barh([n + (place - 1.5) / 5 for n in range(len(TASKS))], values, 0.2, label=name)
        axes.bar_label(bars, [f"{value:.2f}" * bool(value) for value in values], padding=2, fontsize=8)
    axes.set(yticks=range(len(TASKS)), yticklabels=TASKS, xlabel="Millions of feature values a second")
    axes.invert_yaxis()
    axes.margins(x=0.1)
    chart.legend(loc="outside upper center", ncols=len(tools), frameon=False, fontsize=9)
    return records.plot(chart, "Feature values a second, by tool and task")
