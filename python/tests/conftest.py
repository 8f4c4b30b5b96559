import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
import surmisedb

REPOSITORY = Path(__file__).parents[2]
DEMO = REPOSITORY / "examples" / "demo"


@pytest.fixture
def demo_directory(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """Runs the test in a temporary working directory with a copy of the demo files."""
    shutil.copytree(DEMO, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def demo(demo_directory: Path) -> Iterator[surmisedb.Connection]:
    """The database `demo.surmise` with the demo's graph, and an extractor `dag` that has no rules or articles."""
    with surmisedb.connect("demo.surmise") as con:
        for name in ["nodes", "edges", "documents", "aliases"]:
            con.execute(f"IMPORT {name} FROM '{name}.tsv'")
        con.execute("CREATE EXTRACTOR dag FOR (:Disease)-[:DaG]->(:Gene)")
        yield con
