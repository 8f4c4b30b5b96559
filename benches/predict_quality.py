"""Trains the default model on public link-prediction datasets and scores their test edges.

    python benches/predict_quality.py [--valid] [--options MAP] [SET ...]

Settings are chosen with --valid, which scores the validation edges instead.
"""

import argparse
import tempfile
from pathlib import Path

from harness import get_data_root, print_table, run_surmise

DATASETS = ["disease-gene-small", "disease-gene-large", "fb15k-237", "wn18rr", "codex-s", "umls"]
METRICS = ["recall_at_100", "recall_at_10", "mrr", "hits_at_10", "calibration_error"]


def build_import_script(name: str) -> str:
    """Returns the statements that import a dataset, except for its validation and test edges."""
    tables = [("NODES", "nodes"), ("EDGES", "edges"), ("EDGES", "train"), ("DOCUMENTS", "documents")]
    directory = get_data_root() / "data" / name
    files = [(import_type, path) for import_type, table in tables for path in directory.glob(f"{table}.tsv*")]
    return "".join(f"IMPORT {import_type} FROM '{name}/{path.name}';" for import_type, path in files)


def evaluate_dataset(dataset: str, evaluation_split: str, filter_split: str, options: str) -> list[str]:
    with tempfile.TemporaryDirectory() as temp_directory:
        database = Path(temp_directory) / "db"
        run_surmise(build_import_script(dataset), database)
        training = run_surmise(f"TRAIN MODEL m OPTIONS {options}", database, measure_memory=True)
        statement = (
            f"EVALUATE MODEL m ON '{dataset}/{evaluation_split}.tsv' OPTIONS {{filter: '{dataset}/{filter_split}.tsv'}}"
        )
        model, degree, *without_reverse = run_surmise(statement, database).rows
    return [
        dataset,
        *(f"{model[metric]:.3f}" for metric in METRICS),
        f"{model['top_bin_predicted']:.2f} / {model['top_bin_observed']:.2f} of {model['top_bin_size']:.0f}",
        f"{without_reverse[0]['mrr']:.3f}" if without_reverse else "",
        f"{degree['recall_at_100']:.3f} / {degree['mrr']:.3f}",
        f"{training.seconds:.0f} s, {training.peak_megabytes:.0f} MB",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=DATASETS)
    parser.add_argument("--valid", action="store_true")
    parser.add_argument("--options", default="{}")
    arguments = parser.parse_args()
    evaluation_split, filter_split = ("valid", "test") if arguments.valid else ("test", "valid")
    rows = [evaluate_dataset(name, evaluation_split, filter_split, arguments.options) for name in arguments.sets]
    extra_columns = [
        "top bin: predicted / observed",
        "mrr, no known reverse",
        "degree: recall_at_100 / mrr",
        "training",
    ]
    print_table(["data", *METRICS, *extra_columns], rows)


if __name__ == "__main__":
    main()
