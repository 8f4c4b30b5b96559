"""Runs the `surmise` command: the one that SURMISE names, or else this repository's release build."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

BINARY = os.environ.get("SURMISE", Path(__file__).resolve().parents[2] / "target" / "release" / "surmise")


def run_surmise(script: str, *database: Path) -> list[dict[str, Any]]:
    """Runs `script` and returns the rows of all its statements."""
    process = subprocess.run([BINARY, *database, "--format", "jsonl"], input=script, capture_output=True, text=True)
    if process.returncode != 0:
        sys.exit(process.stderr)
    return [json.loads(line) for line in process.stdout.splitlines()]
