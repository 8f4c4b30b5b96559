"""AUPR of four general relations, learned from a description, from 100 labels, from both, or from 20 known edges.

    python examples/extract/new_relations.py DATA [--teacher-sample 2000]

DATA holds conll04/ and semeval2010/. A quarter of the articles of each training file is held out for the scores.
"""

import argparse
import csv
import gzip
import json
import random
import tempfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from run import run_surmise

LABEL_COUNT = 100
KNOWN_EDGE_COUNT = 20
HELD_OUT_MODULUS = 4

Row = dict[str, str]


class Relation(NamedTuple):
    corpus: str
    name: str
    source: str
    target: str
    description: str


RELATIONS = [
    Relation("conll04", "Work_For", "Person", "Organization", "{source} works for {target}"),
    Relation("conll04", "Live_In", "Person", "Location", "{source} lives in {target}"),
    Relation("semeval2010", "Cause-Effect", "Thing", "Thing", "{source} causes {target}"),
    Relation("semeval2010", "Component-Whole", "Thing", "Thing", "{source} is part of {target}"),
]


def read_candidates(data_directory: Path, relation: Relation) -> list[Row]:
    with gzip.open(data_directory / relation.corpus / "train.tsv.gz", "rt", encoding="utf-8") as file:
        return [
            row | {"label": str(int(row["relation"] == relation.name))}
            for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
            if row["source"].startswith(f"{relation.source}::") and row["target"].startswith(f"{relation.target}::")
        ]


def write_rows(path: Path, rows: Iterable[Row]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def measure_relation(data_directory: Path, relation: Relation, teacher_sample: int, directory: Path) -> list[float]:
    rows = read_candidates(data_directory, relation)
    random.Random(0).shuffle(rows)
    training = [row for row in rows if zlib.crc32(row["article"].encode()) % HELD_OUT_MODULUS != 0]
    held_out = [row for row in rows if zlib.crc32(row["article"].encode()) % HELD_OUT_MODULUS == 0]
    unlabelled = [{key: value for key, value in row.items() if key != "label"} for row in training]
    edges = [{"source": row["source"], "target": row["target"], "type": "R"} for row in training if row["label"] == "1"]
    evaluate = f"EVALUATE EXTRACTOR x ON '{write_rows(directory / 'held_out.jsonl', held_out)}';"
    create = f"CREATE EXTRACTOR x FOR (:{relation.source})-[:R]->(:{relation.target})"
    import_unlabelled = f"IMPORT CANDIDATES FOR x FROM '{write_rows(directory / 'unlabelled.jsonl', unlabelled)}';"
    import_labels = f"IMPORT CANDIDATES FOR x FROM '{write_rows(directory / 'labels.jsonl', training[:LABEL_COUNT])}';"
    results = run_surmise(f"""
        IMPORT NODES FROM '{data_directory / relation.corpus}/train.nodes.tsv';
        {create} OPTIONS {{description: '{relation.description}'}}; {import_unlabelled}
        TRAIN EXTRACTOR x OPTIONS {{teacher_sample: {teacher_sample}}}; {evaluate}
        {import_labels} TRAIN EXTRACTOR x; {evaluate}
        DROP EXTRACTOR x; {create}; {import_labels} TRAIN EXTRACTOR x; {evaluate}
        IMPORT EDGES FROM '{write_rows(directory / "edges.jsonl", edges[:KNOWN_EDGE_COUNT])}';
        DROP EXTRACTOR x; {create}; {import_unlabelled} TRAIN EXTRACTOR x; {evaluate}""")
    positive_fraction = mean(row["label"] == "1" for row in held_out)
    return [positive_fraction, *(row["aupr"] for row in results if row.get("method") == "text only")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--teacher-sample", type=int, default=2000)
    arguments = parser.parse_args()
    print("| Relation | Chance | Description | With 100 labels | 100 labels alone | 20 known edges |")
    print("|---" * 6 + "|")
    results = []
    for relation in RELATIONS:
        with tempfile.TemporaryDirectory() as directory:
            results.append(measure_relation(arguments.data, relation, arguments.teacher_sample, Path(directory)))
        print(f"| {relation.name} |", *(f"{value:.2f} |" for value in results[-1]), flush=True)
    print("| Mean |", *(f"{mean(column):.2f} |" for column in zip(*results, strict=True)))


if __name__ == "__main__":
    main()
