"""Times queries on Hetionet through Python, against Ladybug and Grafeo, and checks that the results match.

SURMISE_DATA=... python benches/queries.py [FILE ...]

A file has the columns `name` and `query`. The default is the shared workload, then benches/queries.tsv.
Grafeo runs only the workload, as it lacks some functions that queries.tsv uses.
Times are warm medians, with parsing and fetching.
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hetionet
import ladybug
import surmisedb
from harness import get_data_root, measure_median_seconds, measure_seconds, print_table, results_match

QueryExecutor = Callable[[str], list[Any]]

# A query whose first run takes longer than this is not repeated.
MAX_REPEAT_SECONDS = 2.0


def measure_query_ms(execute: QueryExecutor, query: str) -> float:
    first_run_seconds = measure_seconds(lambda: execute(query))
    if first_run_seconds > MAX_REPEAT_SECONDS:
        return 1000 * first_run_seconds
    return 1000 * measure_median_seconds(lambda: execute(query), budget_seconds=0.5)


def benchmark_query_file(path: Path, execute_surmise: QueryExecutor, baselines: dict[str, QueryExecutor]) -> None:
    rows, ratios = [], []
    for name, query in hetionet.read_table(path)[["name", "query"]].itertuples(index=False):
        is_match = results_match(execute_surmise(query), baselines["Ladybug"](query))
        surmise_ms = measure_query_ms(execute_surmise, query)
        baseline_ms = [measure_query_ms(baseline, query) for baseline in baselines.values()]
        ratios.append(min(baseline_ms) / surmise_ms)
        cells = [f"{duration:.3g}" if duration < 1000 else f"{duration:.0f}" for duration in [surmise_ms, *baseline_ms]]
        rows.append([name, *cells, f"{ratios[-1]:.1f}x", "same" if is_match else "DIFFERENT"])
    rows.append(["geometric mean", *[""] * (1 + len(baselines)), f"{statistics.geometric_mean(ratios):.1f}x", ""])
    print_table(
        ["Query", "Surmise, ms", *[f"{baseline}, ms" for baseline in baselines], "Against the faster", "Answer"], rows
    )


def create_grafeo_executor(graph: hetionet.Hetionet) -> QueryExecutor:
    grafeo = graph.load_into_grafeo()
    return lambda query: list(grafeo.execute_cypher(query))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    arguments = parser.parse_args()
    default_paths = [get_data_root() / "workload" / "hetionet.tsv", Path(__file__).with_name("queries.tsv")]

    with tempfile.TemporaryDirectory() as directory_name:
        temp_directory, graph = Path(directory_name), hetionet.Hetionet.read()
        connection = surmisedb.connect(temp_directory / "hetionet.surmise")
        connection.execute(hetionet.IMPORT_TEMPLATE.format(hetionet.get_directory()))
        hetionet.run_in_ladybug(temp_directory / "hetionet.ladybug", graph.prepare_ladybug_import(temp_directory))
        ladybug_connection = ladybug.Connection(ladybug.Database(str(temp_directory / "hetionet.ladybug")))
        baselines: dict[str, QueryExecutor] = {"Ladybug": lambda query: ladybug_connection.execute(query).get_all()}
        for path in arguments.files or default_paths:
            extra_baselines = {"Grafeo": create_grafeo_executor(graph)} if path == default_paths[0] else {}
            benchmark_query_file(path, lambda query: connection.execute(query).fetchall(), baselines | extra_baselines)


if __name__ == "__main__":
    main()
