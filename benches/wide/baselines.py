"""Baselines other than Ladybug. Usage, in the input directory: `baselines.py NAME [ARGUMENT ...]`.

The function `prepare_NAME` does the untimed setup, and returns the operation to time.
"""

import json
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Operation = Callable[[], object]

PAGERANK_DAMPING = 0.85
PAGERANK_TOLERANCE = 1e-9


def read_files(paths: tuple[str, ...]) -> list[bytes]:
    return [file.read_bytes() for path in map(Path, paths) for file in (path.iterdir() if path.is_dir() else [path])]


def prepare_read(*paths: str) -> Operation:
    return lambda: read_files(paths)


def prepare_copy(*paths: str) -> Operation:
    def copy_files() -> None:
        with open("copy", "wb") as file:
            file.writelines(read_files(paths))
            file.flush()
            os.fsync(file.fileno())

    return copy_files


def prepare_split_words(path: str) -> Operation:
    return lambda: sum(len(line.split()) for line in Path(path).read_text().lower().splitlines())


def prepare_read_json(path: str) -> Operation:
    import pyarrow.json

    return lambda: pyarrow.json.read_json(path)


def prepare_scipy(algorithm: str) -> Operation:
    import numpy as np
    import pandas as pd
    from scipy import sparse
    from scipy.sparse import csgraph

    follows = pd.read_parquet("follows.parquet")
    source, target = (follows[endpoint].str[1:].astype(int).to_numpy() for endpoint in ("source", "target"))
    node_count = max(source.max(), target.max()) + 1

    def build_matrix(weights: Any) -> Any:
        return sparse.csr_array((weights, (source, target)), shape=(node_count, node_count))

    def compute_pagerank() -> Any:
        transitions, scores = (
            build_matrix(PAGERANK_DAMPING / np.bincount(source)[source]).T.tocsr(),
            np.full(node_count, 1 / node_count),
        )
        while True:
            previous_scores, scores = scores, transitions @ scores
            scores += (1 - scores.sum()) / node_count
            if np.abs(scores - previous_scores).sum() < PAGERANK_TOLERANCE:
                return np.argsort(-scores)

    return {
        "pagerank": compute_pagerank,
        "weak": lambda: csgraph.connected_components(build_matrix(follows.weight)),
        "strong": lambda: csgraph.connected_components(build_matrix(follows.weight), connection="strong"),
        "dijkstra": lambda: csgraph.dijkstra(build_matrix(follows.weight), indices=1, return_predecessors=True),
    }[algorithm]


def prepare_pykeen(query_count: str) -> Operation:
    import pandas as pd
    from pykeen.models import DistMult
    from pykeen.predict import predict_target
    from pykeen.triples import TriplesFactory

    bought = pd.read_csv("bought.csv").assign(type="BOUGHT")
    triples = TriplesFactory.from_labeled_triples(bought[["source", "type", "target"]].to_numpy())
    model = DistMult(triples_factory=triples, embedding_dim=300, random_seed=0)
    heads = bought.source.unique()[: int(query_count)]
    return lambda: [
        predict_target(model=model, head=head, relation="BOUGHT", triples_factory=triples).df.head(10) for head in heads
    ]


def prepare_snorkel(*rules: str) -> Operation:
    import pandas as pd
    from snorkel.labeling import LabelingFunction, PandasLFApplier
    from snorkel.labeling.model import LabelModel

    def create_labeling_function(rule: str) -> Any:
        vote, pattern = rule.split(":")
        search = re.compile(pattern).search
        return LabelingFunction(rule, lambda row: int(vote == "true") if search(row.text) else -1)

    table, applier = pd.read_csv("candidates.csv"), PandasLFApplier([create_labeling_function(rule) for rule in rules])

    def apply_and_fit() -> Any:
        votes, model = applier.apply(table, progress_bar=False), LabelModel(verbose=False)
        model.fit(votes, progress_bar=False)
        return model.predict_proba(votes)

    return apply_and_fit


if __name__ == "__main__":
    operation = globals()[f"prepare_{sys.argv[1]}"](*sys.argv[2:])
    start_time = time.perf_counter()
    operation()
    print(json.dumps({"seconds": time.perf_counter() - start_time}))
