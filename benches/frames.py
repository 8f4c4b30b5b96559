"""Times data frame import and export against Ladybug. It needs `pip install . pandas pyarrow ladybug`.

The data is generated: a million nodes with an id, a name and two numbers, and a million weighted edges among the first
hundred thousand of them. Both databases are on disk, and each time is the median of several fresh ones.
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import ladybug
import numpy as np
import pandas as pd
import pyarrow as pa
import surmisedb
from harness import measure_seconds, print_table

NODES_QUERY = "MATCH (n:Item) RETURN n.id AS id, n.name AS name, n.year AS year, n.score AS score"
EDGES_QUERY = "MATCH (a:Item)-[e:LINK]->(b:Item) RETURN a.id AS source, b.id AS target, e.weight AS weight"
TASKS = ["Import nodes", "Import edges", "Fetch nodes", "Fetch edges"]


def generate_frames(row_count: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    random = np.random.default_rng(0)
    ids = pd.Series([f"N{index}" for index in range(row_count)])
    nodes = {
        "id": ids,
        "name": "item " + ids,
        "year": random.integers(1900, 2030, row_count),
        "score": random.random(row_count),
    }
    source, target = (ids.take(random.integers(0, row_count // 10, row_count)).array for _ in range(2))
    return pd.DataFrame(nodes), pd.DataFrame({"source": source, "target": target, "weight": random.random(row_count)})


def measure_fetch_seconds(fetch_frame: Callable[[], pd.DataFrame], expected: pd.DataFrame) -> float:
    fetched: list[pd.DataFrame] = []
    elapsed = measure_seconds(lambda: fetched.append(fetch_frame()))
    [frame] = fetched
    assert frame.shape == expected.shape and np.isclose(frame.iloc[:, -1].sum(), expected.iloc[:, -1].sum())
    return elapsed


def benchmark_surmise(path: Path, nodes: pd.DataFrame, edges: pd.DataFrame) -> list[float]:
    with surmisedb.connect(path, progress=False) as con:
        return [
            measure_seconds(lambda: con.execute("IMPORT NODES (:Item) FROM $nodes", {"nodes": nodes})),
            measure_seconds(lambda: con.execute("IMPORT EDGES (:Item)-[:LINK]->(:Item) FROM $edges", {"edges": edges})),
            measure_fetch_seconds(lambda: con.execute(NODES_QUERY).to_pandas(), nodes),
            measure_fetch_seconds(lambda: con.execute(EDGES_QUERY).to_pandas(), edges),
        ]


def benchmark_ladybug(path: Path, nodes: pd.DataFrame, edges: pd.DataFrame, arrow: bool) -> list[float]:
    """With `arrow`, frames are converted to and from Arrow, and the conversions are timed too."""

    def import_frame(table: str, frame: pd.DataFrame) -> None:
        con.execute(f"COPY {table} FROM $frame", {"frame": pa.table(frame) if arrow else frame})

    def fetch_frame(query: str) -> pd.DataFrame:
        result = con.execute(query)
        return result.get_as_arrow().to_pandas() if arrow else result.get_as_df()

    with ladybug.Database(str(path)) as database, ladybug.Connection(database) as con:
        con.execute("CREATE NODE TABLE Item(id STRING PRIMARY KEY, name STRING, year INT64, score DOUBLE)")
        con.execute("CREATE REL TABLE LINK(FROM Item TO Item, weight DOUBLE)")
        return [
            measure_seconds(lambda: import_frame("Item", nodes)),
            measure_seconds(lambda: import_frame("LINK", edges)),
            measure_fetch_seconds(lambda: fetch_frame(NODES_QUERY), nodes),
            measure_fetch_seconds(lambda: fetch_frame(EDGES_QUERY), edges),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    frames = generate_frames(arguments.rows)
    systems = [benchmark_surmise, partial(benchmark_ladybug, arrow=False), partial(benchmark_ladybug, arrow=True)]
    medians = []
    for system in systems:
        runs = []
        for _ in range(arguments.runs):
            with tempfile.TemporaryDirectory() as temp_directory:
                runs.append(system(Path(temp_directory) / "graph", *frames))
        medians.append([statistics.median(durations) for durations in zip(*runs, strict=True)])
    rows = [
        [
            task,
            *(f"{1000 * duration:.0f} ms" for duration in [surmise_seconds, *baseline_seconds]),
            *(f"{surmise_seconds / duration:.2f}" for duration in baseline_seconds),
        ]
        for task, surmise_seconds, *baseline_seconds in zip(TASKS, *medians, strict=True)
    ]
    print_table(["Task", "Surmise", "Ladybug", "Ladybug by Arrow", "Ratio", "Ratio by Arrow"], rows)


if __name__ == "__main__":
    main()
