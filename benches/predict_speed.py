"""Times one top-10 prediction on disease-gene-large against PyKEEN, and a refresh against full training.

SURMISE_DATA=... python benches/predict_speed.py
"""

import logging
import statistics
import tempfile
from collections.abc import Callable, Sequence
from contextlib import chdir
from pathlib import Path

import hetionet
import pandas as pd
import surmisedb
from harness import get_data_root, measure_seconds, print_table
from predict_quality import build_import_script

DATASET = "disease-gene-large"
TOP_TEN_QUERY = "MATCH (d {id: $id}) PREDICT (d)-[p:associated_with]->(g:Gene) TOP 10 RETURN g.name, p.probability"
ADD_EDGES_STATEMENT = "UNWIND $edges AS e MATCH (d {id: e[0]}), (g {id: e[1]}) CREATE (d)-[:associated_with]->(g)"


def measure_median_ms(predict: Callable[[str], object], diseases: Sequence[str]) -> float:
    return 1000 * statistics.median(measure_seconds(lambda disease=disease: predict(disease)) for disease in diseases)


def create_pykeen_predictor(edges: pd.DataFrame) -> Callable[[str], object]:
    """The model is untrained, which does not affect its latency."""
    from pykeen.models import DistMult
    from pykeen.predict import predict_target
    from pykeen.triples import TriplesFactory

    logging.getLogger("pykeen").setLevel(logging.ERROR)
    triples = TriplesFactory.from_labeled_triples(edges[["source", "type", "target"]].to_numpy())
    model = DistMult(triples_factory=triples, embedding_dim=300, random_seed=0)
    return lambda disease: predict_target(
        model=model, head=disease, relation="associated_with", triples_factory=triples
    ).df.head(10)


def main() -> None:
    data_directory = get_data_root() / "data"
    edges, train, valid = (
        hetionet.read_table(data_directory / DATASET / file) for file in ["edges.tsv.gz", "train.tsv.gz", "valid.tsv"]
    )
    diseases = train.source.drop_duplicates().sample(500, random_state=0).tolist()
    with (
        tempfile.TemporaryDirectory() as temp_directory,
        chdir(data_directory),
        surmisedb.connect(Path(temp_directory) / "db") as con,
    ):
        con.execute(build_import_script(DATASET))
        training_seconds = measure_seconds(
            lambda: con.execute("TRAIN MODEL m FOR (:Disease)-[:associated_with]->(:Gene)")
        )
        surmise_ms, explained_ms = (
            measure_median_ms(lambda disease, query=query: con.execute(query, {"id": disease}).fetchall(), diseases)
            for query in [TOP_TEN_QUERY, f"{TOP_TEN_QUERY}, p.because"]
        )
        con.execute(
            ADD_EDGES_STATEMENT, {"edges": valid.sample(100, random_state=0)[["source", "target"]].to_numpy().tolist()}
        )
        refresh_seconds = measure_seconds(lambda: con.execute("REFRESH MODEL m"))
    pykeen_ms = measure_median_ms(create_pykeen_predictor(pd.concat([edges, train])), diseases)
    rows = [
        [
            "One top-10 prediction",
            f"{surmise_ms:.2f} ms",
            f"PyKEEN {pykeen_ms:.2f} ms",
            f"{pykeen_ms / surmise_ms:.1f}x",
            "2x",
        ],
        ["The same with `because`", f"{explained_ms:.2f} ms", "none", "", ""],
        [
            "REFRESH after 100 edges",
            f"{refresh_seconds:.2f} s",
            f"training {training_seconds:.0f} s",
            f"{training_seconds / refresh_seconds:.0f}x",
            "20x",
        ],
    ]
    print_table(["Work", "Surmise", "Beside", "Ratio", "Target"], rows)


if __name__ == "__main__":
    main()
