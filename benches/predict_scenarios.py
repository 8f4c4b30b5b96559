"""Measures the default model on graphs as users have them: with twins, cold nodes, times and articles.

python benches/predict_scenarios.py [--data SET] [SCENARIO ...]
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import get_data_root, print_table, run_surmise
from predict_quality import build_import_script

ASSOCIATION = "(:Disease)-[:associated_with]->(:Gene)"
IMPORT_HETIONET = """IMPORT NODES FROM 'hetionet/nodes.tsv.gz'; IMPORT EDGES FROM 'hetionet/edges.tsv.gz';
    IMPORT DOCUMENTS FROM 'hetionet/documents.tsv.gz';"""
Rows = list[dict[str, Any]]


@dataclass
class Workspace:
    """A temporary directory with one database."""

    directory: Path
    dataset: str

    def run_script(self, script: str) -> Rows:
        return run_surmise(script, self.directory / "db").rows

    def write_table(self, name: str, table: pd.DataFrame) -> Path:
        table.to_csv(self.directory / name, sep="\t", index=False)
        return self.directory / name

    def read_splits(self, *names: str) -> pd.DataFrame:
        paths = [next((get_data_root() / "data" / self.dataset).glob(f"{name}.tsv*")) for name in names]
        return pd.concat(pd.read_csv(path, sep="\t", dtype=str, quoting=3, na_filter=False) for path in paths)


def format_recall(row: dict[str, Any]) -> str:
    return f"recall at 100 / at 10: {row['recall_at_100']:.3f} / {row['recall_at_10']:.3f}"


def measure_twins(workspace: Workspace, twin_type: str) -> str:
    workspace.run_script(build_import_script(workspace.dataset))
    workspace.run_script(f"MATCH (d)-[:associated_with]->(g) CREATE (g)-[:{twin_type}]->(d); TRAIN MODEL m")
    files = f"'{workspace.dataset}/test.tsv' OPTIONS {{filter: '{workspace.dataset}/valid.tsv'}}"
    return format_recall(workspace.run_script(f"EVALUATE MODEL m ON {files}")[0])


def measure_calibration(workspace: Workspace) -> str:
    """Withholds one edge of all splits for every eight that remain, as the probabilities assume."""
    edges = workspace.read_splits("train", "valid", "test")
    is_withheld = np.random.default_rng(0).random(len(edges)) < 1 / 9
    training_file = workspace.write_table("train.tsv", edges[~is_withheld])
    statements = build_import_script(workspace.dataset).split(";")
    script = ";".join(statement for statement in statements if "/train." not in statement)
    workspace.run_script(f"{script} IMPORT EDGES FROM '{training_file}'; TRAIN MODEL m")
    row = workspace.run_script(f"EVALUATE MODEL m ON '{workspace.write_table('test.tsv', edges[is_withheld])}'")[0]
    return (
        f"error {row['calibration_error']:.3f}; top bin: {row['top_bin_predicted']:.2f} predicted, "
        f"{row['top_bin_observed']:.2f} observed, of {row['top_bin_size']:.0f}"
    )


def measure_cold_nodes(workspace: Workspace) -> str:
    """A tenth of the diseases are added after training, with their documents and without their genes."""
    nodes, edges = workspace.read_splits("nodes"), workspace.read_splits("train", "valid", "test")
    cold_ids = nodes.id[nodes.kind == "Disease"].sample(frac=0.1, random_state=0)
    script = build_import_script(workspace.dataset)
    workspace.run_script(
        f"{script} MATCH (d) WHERE d.id IN {cold_ids.tolist()} DETACH DELETE d; TRAIN MODEL m FOR {ASSOCIATION}"
    )
    workspace.run_script(";".join(part for part in script.split(";") if "/train." not in part) + "REFRESH MODEL m")
    predicted = pd.DataFrame(
        workspace.run_script(
            f"""MATCH (d) WHERE d.id IN {cold_ids.tolist()} PREDICT (d)-[p:associated_with]->(g) TOP 100
            RETURN d.id AS source, g.id AS target, p.probability AS probability"""
        )
    )
    hits = predicted.merge(edges)
    recall = (hits.source.value_counts().reindex(cold_ids, fill_value=0) / edges.source.value_counts()).mean()
    return f"recall at 100: {recall:.3f}; {len(hits)} hits, summed probability {predicted.probability.sum():.0f}"


def measure_later_edges(workspace: Workspace) -> str:
    other_labels = ["Gene", "Pathway", "BiologicalProcess", "MolecularFunction", "CellularComponent"]
    workspace.run_script(
        f"""{IMPORT_HETIONET} MATCH (n) WHERE NOT replace(labels(n)[0], ' ', '') IN {other_labels} DETACH DELETE n;
        IMPORT NODES FROM 'disease-gene-2018/nodes.tsv'; IMPORT EDGES FROM 'disease-gene-2018/train.tsv.gz';
        TRAIN MODEL m FOR {ASSOCIATION}"""
    )
    return format_recall(workspace.run_script("EVALUATE MODEL m ON 'disease-gene-2018/valid.tsv'")[0])


def measure_indications(workspace: Workspace) -> str:
    workspace.run_script(f"{IMPORT_HETIONET} TRAIN MODEL m FOR (:Compound)-[:CtD]->(:Disease)")
    predicted = workspace.run_script(
        """MATCH (c:Compound), (d:Disease) PREDICT (c)-[p:CtD]->(d)
        RETURN c.id AS source, d.id AS target, p.score AS score"""
    )
    trials = pd.read_csv(get_data_root() / "data" / "indications" / "trials.tsv.gz", sep="\t")
    labels = trials.merge(pd.DataFrame(predicted)).sort_values("score", ascending=False).label.to_numpy()
    auroc = labels.cumsum()[labels == 0].mean() / labels.sum()
    precision = (labels.cumsum() / np.arange(1, len(labels) + 1))[labels == 1].mean()
    return f"AUROC {auroc:.3f}, average precision {precision:.3f}"


def measure_reasons(workspace: Workspace) -> str:
    """Deletes the first path of the best prediction of 40 diseases, each in turn."""
    workspace.run_script(f"{build_import_script(workspace.dataset)} TRAIN MODEL m FOR {ASSOCIATION}")
    predictions = workspace.run_script(
        """MATCH (d:Disease) WITH d ORDER BY id(d) % 10, id(d) LIMIT 40 PREDICT (d)-[p:associated_with]->(g) TOP 1
        WITH *, [reason IN p.reasons WHERE reason.path IS NOT NULL][0] AS reason WHERE reason IS NOT NULL
        RETURN id(d) AS d, id(g) AS g, p.score AS score, reason.contribution AS contribution,
            [e IN relationships(reason.path) | id(e)] AS edges"""
    )
    ratios = []
    for row in predictions:
        after = workspace.run_script(
            f"""BEGIN; MATCH ()-[e]->() WHERE id(e) IN {row["edges"]} DELETE e; REFRESH MODEL m;
            MATCH (d), (g) WHERE id(d) = {row["d"]} AND id(g) = {row["g"]}
            PREDICT (d)-[p:associated_with]->(g) RETURN p.score AS score; ROLLBACK"""
        )[-1]
        ratios.append((row["score"] - after["score"]) / row["contribution"])
    contribution = statistics.median(row["contribution"] for row in predictions)
    return (
        f"median fall: {statistics.median(ratios):.2f} of the stated contribution, whose median is {contribution:.2f}"
    )


def generate_shop(day_count: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns nodes and purchases. Users buy the items for their age, mostly in the weeks after their release."""
    user_count, item_count, purchases_per_day = 2000, 1500, 300
    rng = np.random.default_rng(0)
    ages, target_ages = rng.integers(15, 75, user_count), rng.integers(15, 75, item_count)
    release_days, appeal = rng.integers(-20, day_count, item_count), rng.lognormal(0, 0.5, item_count)
    purchases = []
    for day in range(day_count):
        novelty = appeal * np.where(release_days <= day, np.exp((release_days - day).clip(max=0) / 15), 0)
        for user in rng.integers(0, user_count, purchases_per_day):
            weights = novelty * np.exp(-0.5 * ((target_ages - ages[user]) / 3) ** 2)
            purchases.append((f"u{user}", "BOUGHT", f"i{rng.choice(item_count, p=weights / weights.sum())}", day))
    users = pd.DataFrame({"id": [f"u{n}" for n in range(user_count)], "kind": "User", "age": ages})
    items = pd.DataFrame({"id": [f"i{n}" for n in range(item_count)], "kind": "Item", "target_age": target_ages})
    edges = pd.DataFrame(purchases, columns=["source", "type", "target", "day"])
    return pd.concat([users, items]), edges.drop_duplicates(["source", "target"])


def measure_shop(workspace: Workspace) -> str:
    """Trains on 90 days, and tests on the next 10. The baseline is the items most bought in the last 10."""
    nodes, edges = generate_shop(100)
    past, future = edges[edges.day < 90], edges[edges.day >= 90]
    workspace.run_script(
        f"""IMPORT NODES FROM '{workspace.write_table("nodes.tsv", nodes)}';
        IMPORT EDGES FROM '{workspace.write_table("past.tsv", past)}';
        TRAIN MODEL m FOR (:User)-[:BOUGHT]->(:Item) OPTIONS {{time: 'day', properties: '*'}}"""
    )
    actual = workspace.run_script(f"EVALUATE MODEL m ON '{workspace.write_table('future.tsv', future)}'")[0]
    estimated = workspace.run_script("EVALUATE MODEL m")[0]
    popular, owned = past[past.day >= 80].target.value_counts().index, past.groupby("source").target.agg(set)
    baseline = statistics.mean(
        items.isin([item for item in popular[:50] if item not in owned.get(user, ())][:10]).mean()
        for user, items in future.groupby("source").target
    )
    return (
        f"recall at 10 on the next days: {actual['recall_at_10']:.3f}; by EVALUATE: {estimated['recall_at_10']:.3f}; "
        f"recent popularity: {baseline:.3f}"
    )


def measure_literature(workspace: Workspace) -> str:
    """Evaluates DaG on Hetionet with the abstracts, and without reading them."""
    workspace.run_script(
        f"""{IMPORT_HETIONET} IMPORT ALIASES FROM 'hetionet/aliases.tsv';
        IMPORT ARTICLES FROM 'pubmed/abstracts.pubtator.gz';
        TRAIN MODEL m FOR (:Disease)-[:DaG]->(:Gene) OPTIONS {{method: 'degree'}}"""
    )
    evaluate = "EVALUATE MODEL m OPTIONS {{train: {{method: 'ranker', literature: {}}}}}"
    with_articles, without = (workspace.run_script(evaluate.format(flag))[0] for flag in ["true", "false"])
    return f"with articles, {format_recall(with_articles)}; without, {format_recall(without)}"


SCENARIOS: dict[str, Callable[[Workspace], str]] = {
    "mirrored": lambda workspace: measure_twins(workspace, "associated_with"),
    "inverse": lambda workspace: measure_twins(workspace, "rev_associated_with"),
    "calibration": measure_calibration,
    "cold": measure_cold_nodes,
    "reasons": measure_reasons,
    "later": measure_later_edges,
    "indications": measure_indications,
    "shop": measure_shop,
    "literature": measure_literature,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", choices=[[], *SCENARIOS])
    parser.add_argument(
        "--data", dest="dataset", default="disease-gene-small", help="the data set of the first five scenarios"
    )
    arguments = parser.parse_args()
    rows = []
    for name in arguments.scenarios or SCENARIOS:
        with tempfile.TemporaryDirectory() as directory:
            rows.append([name, SCENARIOS[name](Workspace(Path(directory), arguments.dataset))])
    print_table(["scenario", "result"], rows)


if __name__ == "__main__":
    main()
