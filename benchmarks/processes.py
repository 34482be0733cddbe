"""Runs a command under caps on time and memory, and measures both."""

import json
import os
import signal
import time
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Any

import psutil

GB = 2**30
Measured = dict[str, Any]


def measure(command: list[Any], seconds: float, gigabytes: float) -> Measured:
    """`seconds`, `peak_gb`, `output`, `other_cores` (busy with other work), and `stopped` or `failed`.

    If the command's last line is a JSON object, its fields are added, and its own `seconds` prevail.
    """
    with TemporaryFile("w+") as out, TemporaryFile("w+") as errors:
        started, busy_before = time.perf_counter(), _busy_seconds()
        process = psutil.Popen(list(map(str, command)), stdout=out, stderr=errors, start_new_session=True)
        try:
            watched = _watch(process, started + seconds, gigabytes * GB)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        elapsed = time.perf_counter() - started
        peak, own_cpu, exceeded = watched
        found = {
            "seconds": elapsed,
            "cpu_seconds": own_cpu,
            "other_cores": max(0, (_busy_seconds() - busy_before - own_cpu) / elapsed),
        }
        out.seek(0)
        errors.seek(0)
        found["output"] = out.read()
        last_line = found["output"].strip().rpartition("\n")[2]
        if exceeded:
            found["stopped"] = f"{seconds:.0f} s" if exceeded == "time" else f"{gigabytes:g} GB"
        elif process.returncode:
            print(errors.read()[-2000:])
            found["failed"] = process.returncode
        elif last_line.startswith("{"):
            found |= json.loads(last_line)
        return found | {"peak_gb": peak / GB}


def finished(measured: Measured | None) -> bool:
    return measured is not None and not measured.keys() & {"stopped", "failed"}


def _watch(process: psutil.Popen, deadline: float, most_bytes: float) -> tuple[int, float, str | None]:
    """The peak resident bytes and the CPU seconds of the process and its children, and the cap it hit."""
    peak, cpu = 0, {}
    while process.poll() is None:
        resident = 0
        with suppress(psutil.NoSuchProcess):
            for member in (process, *process.children(recursive=True)):
                resident += member.memory_info().rss
                cpu[member.pid] = sum(member.cpu_times()[:2])
        peak = max(peak, resident)
        if peak > most_bytes or time.perf_counter() > deadline:
            return peak, sum(cpu.values()), "memory" if peak > most_bytes else "time"
        with suppress(psutil.TimeoutExpired):
            process.wait(0.1)
    return peak, sum(cpu.values()), None


def _busy_seconds() -> float:
    """The machine's CPU time, less that of this process, which only watches."""
    times = psutil.cpu_times()
    return times.user + times.nice + times.system - time.process_time()
