"""The peers on the real tasks: their features, seconds, memory and score."""

from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.processes import Measured, finished
from benchmarks.records import Records, duration, scored, table
from benchmarks.suite import F1_TASKS, MAIN_TASKS, Suite

RUNNER = Path(__file__).parents[1] / "peer_runner.py"
PEERS = {"fastdfs": "fastdfs 1.2", "featuretools": "featuretools 1.31", "getml": "getML 1.5.1"}
# These need over ten minutes each, so they run only if `--only` names both the task and the peer.
TOO_SLOW = {("flights/late", "featuretools"), ("flights/late", "getml")}
# getML starts a server, which is given a network of its own with nothing but loopback.
OFFLINE = ("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")


def measure_peer(suite: Suite, task: str, peer: str) -> Measured:
    out = suite.new_folder() / "features.parquet"
    python = (*OFFLINE * (peer == "getml"), suite.peer_python.format(peer))
    found = suite.measure(*python, RUNNER, peer, suite.folder(task), suite.task_file(task), out)
    if finished(found):
        found |= suite.score(task, out) | {"rows": pq.read_metadata(out).num_rows}
    return found


def run(suite: Suite, records: Records) -> None:
    for task in suite.tasks(MAIN_TASKS + F1_TASKS):
        for peer in suite.chosen(PEERS):
            if (task, peer) not in TOO_SLOW or {task, peer} <= set(suite.only):
                records.take((task, peer), measure_peer, suite, task, peer)


def finished_runs(records: Records, task: str) -> dict[str, Measured]:
    return {peer: found for peer in PEERS if (found := records.of("peers").finished(task, peer))}


def report(records: Records) -> str:
    def cell(found: Measured | None) -> str:
        return f"{scored(found)}, {duration(found)}" if finished(found) else duration(found)

    tasks = MAIN_TASKS + F1_TASKS
    rows = [[f"`{task}`", *(cell(records.get(task, peer)) for peer in PEERS)] for task in tasks]
    return table(["Task", *PEERS.values()], rows)
