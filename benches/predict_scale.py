"""Trains and refreshes the default model on generated graphs of one and of ten times Hetionet's size.

python benches/predict_scale.py [SCALE ...]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import print_table, run_surmise

# At scale 1: the nodes of each label, and the edges of each type, 2.2 million in all.
NODE_COUNTS = {"A": 1_000, "B": 21_000, "C": 25_000}
EDGE_COUNTS = {
    ("A", "AB", "B"): 13_000,
    ("B", "BB", "B"): 480_000,
    ("B", "BC", "C"): 1_400_000,
    ("C", "CB", "B"): 307_000,
}
COMMUNITY_COUNT = 100
INTRA_COMMUNITY_FRACTION = 0.8
DEGREE_SKEW = 1.5


def write_graph(directory: Path, scale: int) -> None:
    """Writes a graph with a skewed degree distribution and community structure."""
    random = np.random.default_rng(0)
    community_count = COMMUNITY_COUNT * scale
    with (directory / "nodes.tsv").open("w") as file:
        file.write("id\tkind\n")
        file.writelines(f"{label}{n}\t{label}\n" for label, count in NODE_COUNTS.items() for n in range(count * scale))
    with (directory / "edges.tsv").open("w") as file:
        file.write("source\ttype\ttarget\n")
        for (source, edge_type, target), count in EDGE_COUNTS.items():
            size = count * scale
            source_community = random.integers(community_count, size=size)
            target_community = np.where(
                random.random(size) < INTRA_COMMUNITY_FRACTION,
                source_community,
                random.integers(community_count, size=size),
            )
            sources, targets = (
                (
                    (random.random(size) ** DEGREE_SKEW * (NODE_COUNTS[label] // COMMUNITY_COUNT)).astype(int)
                    * community_count
                    + community
                ).tolist()
                for label, community in ((source, source_community), (target, target_community))
            )
            file.writelines(f"{source}{a}\t{edge_type}\t{target}{b}\n" for a, b in zip(sources, targets, strict=True))


def benchmark_scale(scale: int) -> list[str]:
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory)
        write_graph(directory, scale)
        run_surmise(
            f"IMPORT NODES FROM '{directory}/nodes.tsv'; IMPORT EDGES FROM '{directory}/edges.tsv'", directory / "db"
        )
        training = run_surmise("TRAIN MODEL m FOR (:A)-[:AB]->(:B)", directory / "db", measure_memory=True)
        run_surmise("MATCH (a:A) WITH a LIMIT 100 PREDICT (a)-[:AB]->(b) TOP 1 CREATE (a)-[:AB]->(b)", directory / "db")
        refresh = run_surmise("REFRESH MODEL m", directory / "db")
    report = training.rows[0]
    measurements = [f"{training.seconds:.0f} s", f"{training.peak_megabytes:.0f} MB", f"{refresh.seconds:.2f} s"]
    return [f"{report['edges']:,}", str(report["epochs"]), *measurements]


if __name__ == "__main__":
    scales = [int(scale) for scale in sys.argv[1:]] or [1, 10]
    print_table(
        ["edges", "epochs", "training", "peak memory", "refresh after 100 edges"], list(map(benchmark_scale, scales))
    )
