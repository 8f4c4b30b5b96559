"""Times every feature through Rust, the command line and Python, on synthetic inputs of two sizes.

    cargo build --release --bins --examples && pip install .
    python benches/wide [--keep DIRECTORY] [--size N] [NAME ...]

A NAME selects the features whose names contain it. Each measurement is the minimum over three new processes, or over as
many as start within two seconds, each with its own copy of the database. In a process, a query runs three times, and
any other statement once, with cold caches. The command line's time is that of its whole process, which runs a query
once. Measuring memory needs GNU time.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

sys.path.append(str(Path(__file__).resolve().parent.parent))

import inputs
from features import (
    LADYBUG_FIXTURES,
    SURMISE_FIXTURES,
    Feature,
    LadybugBaseline,
    PythonBaseline,
    SurmiseBaseline,
    list_features,
)
from harness import BINARY, GNU_TIME, parse_peak_megabytes, print_table, results_match

SCRIPT_DIRECTORY = Path(__file__).resolve().parent
INTERFACES = ["rust", "command", "python"]
MAX_PROCESS_COUNT = 3
REPEAT_BUDGET_SECONDS = 2
SIZE_FACTOR = 10


@dataclass
class Measurement:
    seconds: float
    megabytes: float
    result: Any = None


class BaselineMeasurement(NamedTuple):
    title: str
    is_peer: bool
    measurement: Measurement


class ReportRow(NamedTuple):
    slowdown: float
    cells: list[str]


def measure_fastest(measure: Callable[[], Measurement]) -> Measurement:
    start_time, measurements = time.perf_counter(), [measure()]
    while len(measurements) < MAX_PROCESS_COUNT and time.perf_counter() - start_time < REPEAT_BUDGET_SECONDS:
        measurements.append(measure())
    return min(measurements, key=lambda measurement: measurement.seconds)


class Workspace:
    """A directory with the inputs of one size, and the fixture databases built from them."""

    def __init__(self, root: Path, size: int) -> None:
        self.directory = root / f"size-{size}"
        if not self.directory.exists():
            self.directory.mkdir(parents=True)
            inputs.write_inputs(self.directory, size)

    def run_process(self, command: list[Any], script: str = "", prints_report: bool = True) -> Measurement:
        start_time = time.perf_counter()
        process = subprocess.run(
            [*GNU_TIME, *command],
            input=script,
            text=True,
            cwd=self.directory,
            stdout=subprocess.PIPE if prints_report else subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        elapsed = time.perf_counter() - start_time
        if process.returncode != 0:
            sys.exit(f"{command} failed on: {script[:500]}\n{process.stderr}")
        report = json.loads(process.stdout) if prints_report else {"seconds": elapsed}
        return Measurement(megabytes=parse_peak_megabytes(process.stderr), **report)

    def ensure_fixture(self, name: str, suffix: str = "surmise") -> Path:
        path = self.directory / f"{name}.{suffix}"
        if not path.exists():
            parent, script = (SURMISE_FIXTURES if suffix == "surmise" else LADYBUG_FIXTURES)[name]
            if suffix == "surmise":
                self.run_script("rust", parent, script)
            else:
                self.run_script("ladybug", parent, f"{script}\nCHECKPOINT")
            (self.directory / "current").rename(path)
        return path

    def run_script(
        self, interface: str, database: str, script: str, run_count: int = 1, check_query: str = ""
    ) -> Measurement:
        source = database and self.ensure_fixture(database, "ladybug" if interface == "ladybug" else "surmise")
        for file in self.directory.glob("current*"):
            file.unlink()
        shutil.rmtree(self.directory / "out", ignore_errors=True)
        (self.directory / "out").mkdir()
        if source:
            # Synced now, so that the first timed commit does not flush the copy.
            with source.open("rb") as original, (self.directory / "current").open("wb", buffering=0) as copy:
                shutil.copyfileobj(original, copy)
                os.fsync(copy.fileno())
        if interface == "rust":
            return self.run_process([BINARY.parent / "examples" / "wide_runner", "current", str(run_count)], script)
        if interface == "command":
            command = [BINARY, "current", "--format", "jsonl"]
            return self.run_process(command, script.replace("\n", ";\n"), prints_report=False)
        command = [sys.executable, SCRIPT_DIRECTORY / "runner.py", interface, "current", str(run_count), check_query]
        return self.run_process(command, script)

    def measure_script(self, interface: str, feature: Feature, script: str) -> Measurement:
        self.ensure_fixture(feature.database, "ladybug" if interface == "ladybug" else "surmise")
        return measure_fastest(
            partial(self.run_script, interface, feature.database, script, feature.run_count, feature.check_query)
        )

    def measure_surmise(self, feature: Feature) -> dict[str, Measurement]:
        """Returns one measurement per interface."""
        if "IMPORT DATABASE" in feature.script:
            self.ensure_fixture("exported")
        return {interface: self.measure_script(interface, feature, feature.script) for interface in INTERFACES}

    def measure_baseline(self, feature: Feature) -> BaselineMeasurement:
        match feature.baseline:
            case LadybugBaseline(script):
                measurement = self.measure_script("ladybug", feature, script or feature.script)
                return BaselineMeasurement("Ladybug", is_peer=True, measurement=measurement)
            case PythonBaseline(title, arguments, is_peer):
                command = [sys.executable, SCRIPT_DIRECTORY / "baselines.py", *arguments]
                return BaselineMeasurement(title, is_peer, measure_fastest(partial(self.run_process, command)))
            case SurmiseBaseline(title, script):
                measurement = self.measure_script("rust", feature, script)
                return BaselineMeasurement(title, is_peer=False, measurement=measurement)


def format_number(number: float) -> str:
    return f"{number:,.0f}" if number >= 9.95 else f"{number:#.2g}"


def format_cell(measurement: Measurement) -> str:
    return f"{format_number(1000 * measurement.seconds)} ({measurement.megabytes:.0f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--keep", type=Path, metavar="DIRECTORY", help="keep the inputs there, and reuse them")
    parser.add_argument("--size", type=int, default=1, help="of the small input. The large is ten times that")
    parser.add_argument("names", nargs="*", metavar="NAME")
    arguments = parser.parse_args()
    sizes = arguments.size, SIZE_FACTOR * arguments.size
    peer_rows: list[ReportRow] = []
    lower_bound_rows: list[ReportRow] = []
    with tempfile.TemporaryDirectory() as temp_directory:
        small, large = (Workspace((arguments.keep or Path(temp_directory)).resolve(), size) for size in sizes)
        for small_feature, feature in zip(*map(list_features, sizes), strict=True):
            if not any(name.lower() in feature.name.lower() for name in arguments.names or [""]):
                continue
            small_runs, large_runs = small.measure_surmise(small_feature), large.measure_surmise(feature)
            title, is_peer, baseline = large.measure_baseline(feature)
            # Peers are called from Python, so they are compared with Surmise's Python interface.
            slowdown = large_runs["python" if is_peer else "rust"].seconds / baseline.seconds
            growth = max(large_runs[interface].seconds / small_runs[interface].seconds for interface in INTERFACES)
            result = large_runs["python"].result
            if title == "Ladybug" and not results_match(result, baseline.result):
                sys.exit(f"{feature.name}: Ladybug returned {baseline.result}, but Surmise returned {result}")
            row = [
                feature.name,
                *map(format_cell, large_runs.values()),
                format_number(growth),
                title,
                format_cell(baseline),
                format_number(slowdown),
            ]
            (peer_rows if is_peer else lower_bound_rows).append(ReportRow(slowdown, row))
            print(*row, sep=" | ", file=sys.stderr)
    print(
        "Milliseconds (and peak megabytes) on the large input. Growth is the most of the three, for 10 times the input."
    )
    print("The gap is Python's time over the peer's, or Rust's over the floor's.")
    for baseline_type, rows in {"Peer": peer_rows, "Floor": lower_bound_rows}.items():
        if rows:
            header = ["Feature", "Rust", "Command", "Python", "Growth", baseline_type, "Its time", "Gap"]
            print_table(header, [row.cells for row in sorted(rows, reverse=True)])


if __name__ == "__main__":
    main()
