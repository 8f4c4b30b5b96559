"""Precision and recall of mined pairs on BC5CDR and BioRED, against co-occurrence baselines.

    python examples/extract/corpora.py DATA [--split train]

DATA holds bc5cdr/ and biored/. The graph gets a node for each concept, and the relations of train.pubtator as its
curated edges. A pair counts for an abstract if `article_relations` gives it a probability above 0.5.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from re import split
from typing import NamedTuple

from run import run_surmise

LABELS = {
    "Chemical": "Chemical",
    "ChemicalEntity": "Chemical",
    "Disease": "Disease",
    "DiseaseOrPhenotypicFeature": "Disease",
    "GeneOrGeneProduct": "Gene",
}

MISSING_IDS = {"", "-", "-1"}


class Pair(NamedTuple):
    article: str
    concept_ids: frozenset[str]


class MinedPairs(NamedTuple):
    same_sentence: set[Pair]
    above_cutoff: set[Pair]


@dataclass
class Task:
    corpus: str
    source: str
    target: str
    relations: set[str]
    # A pack, or `rules` for induces.txt, `known edges`, or `labels` for the sentences of train.pubtator.
    supervision: str


TASKS = [
    Task("bc5cdr", "Chemical", "Disease", {"CID"}, "rules"),
    Task("bc5cdr", "Chemical", "Disease", {"CID"}, "known edges"),
    Task("bc5cdr", "Chemical", "Disease", {"CID"}, "labels"),
    Task("biored", "Disease", "Gene", {"Association", "Positive_Correlation", "Negative_Correlation"}, "associates"),
    Task("biored", "Chemical", "Disease", {"Negative_Correlation"}, "treats"),
    Task("biored", "Gene", "Gene", {"Bind"}, "interacts"),
]


def read_annotations(path: Path) -> Iterator[list[str]]:
    return (line.split("\t") for line in path.read_text(encoding="utf-8").splitlines() if "\t" in line)


def read_concepts(path: Path) -> dict[str, dict[str, str]]:
    """Returns the label of each mentioned concept, by article and concept id."""
    labels_by_article: dict[str, dict[str, str]] = {}
    for article, start, *fields in read_annotations(path):
        if not start.isdigit():
            continue  # A relation, not a mention.
        _end, _text, concept_type, concept_ids, *_ = fields
        if concept_type in LABELS:
            ids = {part.strip() for part in split("[,;|]", concept_ids)} - MISSING_IDS
            labels_by_article.setdefault(article, {}).update(dict.fromkeys(ids, LABELS[concept_type]))
    return labels_by_article


def find_co_occurring_pairs(path: Path, task: Task) -> set[Pair]:
    return {
        Pair(article, frozenset((a, b)))
        for article, labels in read_concepts(path).items()
        for a, b in product(labels, labels)
        if a != b and (labels[a], labels[b]) == (task.source, task.target)
    }


def read_gold_pairs(path: Path, task: Task) -> set[Pair]:
    annotated = {
        Pair(article, frozenset(fields[:2]))
        for article, relation, *fields in read_annotations(path)
        if relation in task.relations
    }
    return annotated & find_co_occurring_pairs(path, task)


def mine_pairs(corpus_directory: Path, task: Task, temp_directory: Path) -> MinedPairs:
    labels = {
        id: label
        for file in corpus_directory.glob("*.pubtator")
        for ids in read_concepts(file).values()
        for id, label in ids.items()
    }
    curated = {
        tuple(sorted(pair, key=lambda id: (labels[id] != task.source, id)))
        for _, pair in read_gold_pairs(corpus_directory / "train.pubtator", task)
    }
    (temp_directory / "nodes.tsv").write_text(
        "id\tkind\n" + "".join(f"{id}\t{label}\n" for id, label in sorted(labels.items()))
    )
    (temp_directory / "edges.tsv").write_text(
        "source\ttype\ttarget\n" + "".join(f"{a}\tCID\t{b}\n" for a, b in sorted(curated))
    )
    pattern = f"(:{task.source})-[:CID]-{'' if task.source == task.target else '>'}(:{task.target})"
    declaration = {
        "rules": ";" + Path(__file__).with_name("induces.txt").read_text(),
        "known edges": ";",
        "labels": ";",
    }.get(task.supervision, f" OPTIONS {{rules: '{task.supervision}'}};")
    database = temp_directory / "corpus.surmise"
    run_surmise(
        f"""IMPORT NODES FROM '{temp_directory}/nodes.tsv'; IMPORT EDGES FROM '{temp_directory}/edges.tsv';
        IMPORT ARTICLES FROM '{corpus_directory}/*.pubtator'; CREATE EXTRACTOR cid FOR {pattern}{declaration}""",
        database,
    )
    if task.supervision == "labels":
        label_training_sentences(corpus_directory / "train.pubtator", task, database)
    rows = run_surmise(
        """TRAIN EXTRACTOR cid; CALL article_relations('cid') YIELD article, source, target, probability, same_sentence
        RETURN article, [source.id, target.id] AS pair, same_sentence, probability > 0.5 AS stated""",
        database,
    )
    rows_by_pair = {Pair(row["article"], frozenset(row["pair"])): row for row in rows if "pair" in row}
    return MinedPairs(
        *({pair for pair, row in rows_by_pair.items() if row[column]} for column in ("same_sentence", "stated"))
    )


def label_training_sentences(path: Path, task: Task, database: Path) -> None:
    """Imports the candidates of the abstracts at `path`, each labelled with its pair's relation in its abstract."""
    expected, articles = read_gold_pairs(path, task), read_concepts(path)
    query = """CALL candidates('cid') YIELD article, source, target, text, source_span, target_span
        RETURN article, source.id AS source, target.id AS target, text, source_span[0] AS source_start,
        source_span[1] AS source_end, target_span[0] AS target_start, target_span[1] AS target_end"""
    labels_path = database.with_name("labels.jsonl")
    with labels_path.open("w", encoding="utf-8") as file:
        for row in run_surmise(query, database):
            if row["article"] in articles:
                label = Pair(row["article"], frozenset((row["source"], row["target"]))) in expected
                print(json.dumps(row | {"label": int(label)}), file=file)
    run_surmise(f"IMPORT CANDIDATES FOR cid FROM '{labels_path}'", database)


def format_metrics(predicted: set[Pair], expected: set[Pair]) -> str:
    true_positives = len(predicted & expected)
    precision, recall = true_positives / max(len(predicted), 1), true_positives / len(expected)
    f1 = 2 * true_positives / (len(predicted) + len(expected))
    return f"{precision:.2f} / {recall:.2f} / {f1:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="dev")
    arguments = parser.parse_args()
    print("| Corpus | Learns from | True pairs | Same abstract | Same sentence | Surmise |\n" + "|---" * 6 + "|")
    for task in TASKS:
        path = arguments.data / task.corpus / f"{arguments.split}.pubtator"
        with tempfile.TemporaryDirectory() as temp_directory:
            mined = mine_pairs(path.parent, task, Path(temp_directory))
        expected, same_abstract = read_gold_pairs(path, task), find_co_occurring_pairs(path, task)
        cells = [
            format_metrics(predicted & same_abstract, expected)
            for predicted in (same_abstract, mined.same_sentence, mined.above_cutoff)
        ]
        print("|", " | ".join([task.corpus, task.supervision, str(len(expected)), *cells]), "|")


if __name__ == "__main__":
    main()
