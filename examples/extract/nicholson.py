"""The experiments of Nicholson, Himmelstein and Greene (2022), on their labelled tune sentences.

    python examples/extract/nicholson.py DATA [accuracy] [split] [edges] [reuse] [encoder]

The packs' pretrained models learned from these sentences, so they are not used here.
DATA holds hetionet/, pubmed/ and nicholson2022/. The tables go to standard output, as Markdown.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

from run import run_surmise


class Relation(NamedTuple):
    pattern: str
    rule_pack: str


RELATIONS = {
    "DaG": Relation("(:Disease)-[:DaG]->(:Gene)", "associates"),
    "CtD": Relation("(:Compound)-[:CtD]->(:Disease)", "treats"),
    "CbG": Relation("(:Compound)-[:CbG]->(:Gene)", "binds"),
    "GiG": Relation("(:Gene)-[:GiG]-(:Gene)", "interacts"),
}
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
POOL_SIZE_STEPS = 5
PAPER_OPTIONS = "classifier: 'ngrams', stance: false, aggregation: 'max', cutoff: 'equal_error'"

Row = dict[str, Any]


def load_data(data_directory: Path, database: Path) -> None:
    script = f"""IMPORT NODES FROM '{data_directory}/hetionet/nodes.tsv.gz';
        IMPORT NODES FROM '{data_directory}/nicholson2022/nodes.tsv';
        IMPORT EDGES FROM '{data_directory}/hetionet/edges.tsv.gz';
        IMPORT ALIASES FROM '{data_directory}/hetionet/aliases.tsv';
        IMPORT ARTICLES FROM '{data_directory}/pubmed/abstracts.pubtator.gz';"""
    for name, (pattern, rule_pack) in RELATIONS.items():
        script += f"""CREATE EXTRACTOR {name} FOR {pattern} OPTIONS {{rules: '{rule_pack}'}};
            IMPORT CANDIDATES FOR {name} FROM '{data_directory}/nicholson2022/{name}.*';"""
    run_surmise(script, database)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(title: str, *cells: str) -> None:
    print(f"\n## {title}\n")
    print_row(*cells)
    print_row(*["---"] * len(cells))


def format_with_intervals(row: Row) -> list[str]:
    return [
        f"{row[metric]:.3f} ({row[metric + '_low']:.2f}-{row[metric + '_high']:.2f})" for metric in ("auroc", "aupr")
    ]


def cross_validate(database: Path, title: str, options: str, methods: list[str]) -> None:
    """Each labelled sentence is scored by a model that was trained without it."""
    results = [run_surmise(f"EVALUATE EXTRACTOR {name} OPTIONS {{{options}}}", database) for name in RELATIONS]
    for method in methods:
        scores = [(row["auroc"], row["aupr"]) for rows in results for row in rows if row["method"] == method]
        scores.append((mean(auroc for auroc, _ in scores), mean(aupr for _, aupr in scores)))
        print_row(title, method, *(f"{auroc:.3f} / {aupr:.3f}" for auroc, aupr in scores))


def report_accuracy(database: Path) -> None:
    print_header("AUROC / AUPR in five folds", "Given", "Method", *RELATIONS, "Mean")
    methods = ["database", "majority vote", "label model", "text only", "classifier"]
    cross_validate(database, "No labels", "folds: 5, labels: false, classifier: 'ngrams'", methods)
    paper_options = "folds: 5, labels: false, label_model: 'independent', classifier: 'none'"
    cross_validate(database, "No labels, independent rules", paper_options, ["label model"])
    cross_validate(database, "Labels", "folds: 5, classifier: 'ngrams'", ["classifier"])


def report_encoder_accuracy(database: Path) -> None:
    print_header("AUROC / AUPR in two folds", "Given", "Method", *RELATIONS, "Mean")
    cross_validate(database, "Labels", "folds: 2, classifier: 'ngrams'", ["classifier"])
    cross_validate(
        database, "Labels and MiniLM", f"folds: 2, classifier: 'ngrams', encoder: '{ENCODER}'", ["classifier"]
    )


def report_split_accuracy(database: Path) -> None:
    print_header("A 70/20/10 split by article, without labels", "Relation", "Part", "Method", "AUROC", "AUPR")
    for name in RELATIONS:
        for row in run_surmise(f"EVALUATE EXTRACTOR {name} OPTIONS {{labels: false, classifier: 'ngrams'}}", database):
            print_row(name, row["split"], row["method"], *format_with_intervals(row))


def report_edge_recall(database: Path) -> None:
    print_header(
        "Edges at the equal-error cutoff", "Relation", "Cutoff", "Curated pairs in a sentence", "Recalled", "Added"
    )
    for name in RELATIONS:
        [row] = run_surmise(f"TRAIN EXTRACTOR {name} OPTIONS {{labels: false, {PAPER_OPTIONS}}}", database)
        print_row(name, f"{row['cutoff']:.2f}", row["curated"], row["recalled"], row["added"])


def report_rule_reuse(database: Path) -> None:
    """Adds rules drawn from each relation, and from all, to the database rules of each relation."""
    conditions = {
        origin: {
            f"{origin}_{row['name']}": row["statement"].split(" VOTE ", 1)[1]
            for row in run_surmise(f"CALL rules('{origin}')", database)
            if not row["reads_graph"] and row["coverage"] > 0
        }
        for origin in RELATIONS
    }
    conditions["all"] = {name: rule for rules in conditions.values() for name, rule in rules.items()}
    print_header("Reuse of rules", "Relation", "Rules from", "Drawn", "Method", "AUROC", "AUPR")
    for name in RELATIONS:
        # Nothing is committed, so the copied rules are rolled back.
        script = "BEGIN;" + "".join(
            f"CREATE RULE {name}.{rule} VOTE {text};" for rule, text in conditions["all"].items()
        )
        script += f"TRAIN EXTRACTOR {name} OPTIONS {{classifier: 'none', labels: false, sample: 3000}};"
        evaluations = []
        for origin, pool in conditions.items():
            for size in (1 + step * (len(pool) - 1) // (POOL_SIZE_STEPS - 1) for step in range(POOL_SIZE_STEPS)):
                options = f"folds: 2, pool: {list(pool)}, size: {size}"
                script += f"EVALUATE EXTRACTOR {name} OPTIONS {{{options}, draws: 50}};"
                evaluations.append((origin, size, "label model"))
                if origin == name:
                    script += f"EVALUATE EXTRACTOR {name} OPTIONS {{{options}, draws: 3, classifier: 'ngrams'}};"
                    evaluations.append((origin, size, "classifier"))
        rows = [row for row in run_surmise(script + "ROLLBACK", database) if "method" in row]
        for index, (origin, size, method) in enumerate(evaluations):
            row = [row for row in rows if row["method"] == method][index]
            print_row(name, origin, size, method, *format_with_intervals(row))


def main() -> None:
    experiments = {
        "accuracy": report_accuracy,
        "split": report_split_accuracy,
        "edges": report_edge_recall,
        "reuse": report_rule_reuse,
        "encoder": report_encoder_accuracy,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("experiments", nargs="*", choices=list(experiments), help="default: all but encoder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        database = Path(temp_directory) / "nicholson.surmise"
        load_data(arguments.data, database)
        for name in arguments.experiments or list(experiments)[:-1]:
            experiments[name](database)


if __name__ == "__main__":
    main()
