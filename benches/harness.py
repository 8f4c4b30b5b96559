"""Benchmark utilities: locating the data, running the `surmise` command, and printing a table."""

import json
import math
import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BINARY = Path(__file__).resolve().parent.parent / "target" / "release" / "surmise"
BYTES_PER_MEGABYTE = 1e6
MAX_RUNS = 5000
# Prefix of a command. GNU time prints the peak resident set size in KiB to stderr.
GNU_TIME = ["time", "--format", "%M"]


def get_data_root() -> Path:
    """Returns the directory that holds data/ and workload/."""
    if "SURMISE_DATA" not in os.environ:
        sys.exit("Set SURMISE_DATA to the directory that holds data/ and workload/.")
    return Path(os.environ["SURMISE_DATA"]).resolve()


@dataclass
class RunResult:
    rows: list[dict[str, Any]]
    seconds: float
    peak_megabytes: float


def parse_peak_megabytes(stderr: str) -> float:
    return int(stderr.split()[-1]) * 1024 / BYTES_PER_MEGABYTE


def run_surmise(script: str, *arguments: str | Path, measure_memory: bool = False) -> RunResult:
    """Runs a script in a new process, in the data directory. Measuring memory needs GNU time."""
    # A direct child would inherit this process's peak RSS, so GNU time spawns it instead.
    wrapper = GNU_TIME if measure_memory else []
    command = [*wrapper, BINARY, *arguments, "--format", "jsonl", "-c", script]
    start_time = time.perf_counter()
    process = subprocess.run(command, cwd=get_data_root() / "data", capture_output=True, text=True)
    elapsed = time.perf_counter() - start_time
    if process.returncode != 0:
        sys.exit(f"surmise failed on: {script}\n{process.stderr}")
    peak_megabytes = parse_peak_megabytes(process.stderr) if measure_memory else math.nan
    return RunResult([json.loads(line) for line in process.stdout.splitlines()], elapsed, peak_megabytes)


def measure_seconds(operation: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    operation()
    return time.perf_counter() - start_time


def measure_median_seconds(operation: Callable[[], object], budget_seconds: float = 1.0, min_runs: int = 3) -> float:
    """Returns the median duration of as many runs as fit into `budget_seconds`, and at least `min_runs`."""
    durations: list[float] = []
    total_seconds = 0.0
    while len(durations) < min_runs or total_seconds < budget_seconds and len(durations) < MAX_RUNS:
        durations.append(measure_seconds(operation))
        total_seconds += durations[-1]
    return statistics.median(durations)


def results_match(actual: Any, expected: Any) -> bool:
    if isinstance(actual, list | tuple):
        return len(actual) == len(expected) and all(map(results_match, actual, expected))
    return math.isclose(actual, expected, rel_tol=1e-6) if isinstance(actual, float) else bool(actual == expected)


def get_size_megabytes(path: Path) -> float:
    """Returns the total size of the files whose paths start with `path`: a database and its sidecar files."""
    return sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*")) / BYTES_PER_MEGABYTE


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(f"\n{platform.system()} on {platform.machine()}, {os.cpu_count()} cores\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |")
