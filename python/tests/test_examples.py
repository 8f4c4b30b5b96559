"""The programs in examples/."""

import re
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import networkx as nx
import surmisedb
from conftest import REPOSITORY

EXAMPLES = REPOSITORY / "examples"


def run_python(*arguments: str | Path) -> str:
    return subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout


def test_notebook_ends_with_accepted_edge() -> None:
    notebook = nbformat.read(EXAMPLES / "drug_repurposing.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=EXAMPLES)
    assert notebook.cells[-1].outputs[-1].data["text/html"].count("<td") == 4


def test_weekly_ingestion_is_idempotent(demo_directory: Path) -> None:
    run_python("-m", "surmisedb", "bio.surmise", "-f", "main_job.txt")
    Path("week.tsv").write_text("id\ttext\n100\tThe risk of meadow wheeze was linked to a common allele of OST11.\n")
    arguments = [EXAMPLES / "weekly_ingestion.py", "bio.surmise", "week.tsv", "review.csv", "--sure", "0.8"]
    assert run_python(*arguments).startswith("1 new articles, 0 skipped")
    with surmisedb.connect("bio.surmise") as con:
        result = con.execute("MATCH ({name: 'meadow wheeze'})-[e]->({name: 'OST11'}) RETURN e.evidence[0].article")
    assert result.fetchall() == [("100",)]
    assert run_python(*arguments).startswith("0 new articles, 0 skipped\n0 edges accepted")
    assert Path("review.csv").read_text().startswith("disease,gene,stated,plausible,article,sentence\n")


def test_les_miserables_predictions_beat_random_baseline(tmp_path: Path) -> None:
    output = run_python(EXAMPLES / "les_miserables.py", tmp_path / "novel.graphml")
    assert int(re.findall(r"(\d+) of 25 predictions", output)[0]) >= 8
    assert nx.read_graphml(tmp_path / "novel.graphml").number_of_edges() == 254
