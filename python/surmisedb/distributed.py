"""Distributes extraction and evaluation over Ray workers. Requires the extra `surmisedb[distributed]`.

Each task gets a read-only snapshot of the database, and only the driver process writes. Tasks are therefore
idempotent, and Ray retries one when its worker dies.
"""

from __future__ import annotations

import functools
import glob
import json
import os
import site
import sys
import tempfile
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from . import Connection, FileError, Notice, connect
from ._results import import_optional
from ._rules import RuleApplier, quote_identifier

T = TypeVar("T")
Row = dict[str, Any]
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

__all__ = ["Cluster"]

_MAX_FOLDS = 10
_PENDING_TASKS_PER_WORKER = 2
_SNAPSHOT_FILE_NAME = "snapshot"


class _Evaluation(NamedTuple):
    key_columns: Row
    """Prepended to each result row."""
    options: Row


class Cluster:
    """Joins the Ray cluster at `address`, or the one that this process has joined, or else starts a local one.

    `workers` is how many tasks a local cluster runs at once, by default one for each core. `threads` is the number of
    cores reserved per task. As a context manager, it closes on exit.
    """

    def __init__(self, address: str | None = None, *, workers: int | None = None, threads: int = 1) -> None:
        if threads < 1 or (workers is not None and workers < 1):
            raise ValueError("`workers` and `threads` must be at least 1")
        self._threads = threads
        self._owns_ray = "ray" not in sys.modules or not sys.modules["ray"].is_initialized()
        if not self._owns_ray:
            if address is not None or workers is not None:
                raise ValueError("this process has joined a Ray cluster. Omit `address` and `workers` to use it")
        elif address is None:
            _start_local_ray((workers or max(1, (os.cpu_count() or 1) // threads)) * threads)
        elif workers is not None:
            raise ValueError("`workers` sizes a local cluster. Omit it with `address`")
        else:
            import_optional("ray").init(address)

    def close(self) -> None:
        """Stops the local cluster, or disconnects from the one at `address`."""
        if self._owns_ray:
            self._owns_ray = False
            import_optional("ray").shutdown()

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def mine(
        self,
        connection: Connection,
        extractor: str,
        paths: Paths,
        *,
        options: Mapping[str, Any] | None = None,
        keep_all: bool = False,
    ) -> dict[str, int]:
        """Scores article files on the workers with a trained extractor, and stores the articles that have a candidate.

        `EXTRACT` then behaves as after `IMPORT ARTICLES` of the same `paths` (files or globs) with those `options`.
        Each file is one task and one commit. Returns the numbers of articles `added`, `updated`, `unchanged`,
        `left_out` as having no candidate (none with `keep_all`), and `skipped` as malformed.
        """
        options_json = json.dumps(dict(options or {}))
        tasks = [
            functools.partial(_score_shard, extractor=extractor, path=path, options=options_json, keep_all=keep_all)
            for path in _expand_paths(paths)
        ]
        counts: Counter[str] = Counter()
        for scored_shard, skipped in self._run_tasks(connection, tasks, is_worker_snapshot=True):
            counts.update(connection._merge_shard(scored_shard).to_dicts()[0], skipped=skipped)
        return dict(counts)

    def evaluate_model(
        self,
        connection: Connection,
        model: str,
        *,
        folds: int = 1,
        settings: Sequence[Mapping[str, Any]] = ({},),
        options: Mapping[str, Any] | None = None,
    ) -> list[Row]:
        """Runs `EVALUATE MODEL` with `options`, as one task for each fold of each setting.

        A setting holds options of `TRAIN MODEL` that replace the model's own. Returns the rows of all the tasks, each
        with its `setting` (an index into `settings`) and `fold`.
        """
        if not 1 <= folds <= _MAX_FOLDS:
            raise ValueError(f"`folds` must be between 1 and {_MAX_FOLDS}")
        evaluations = [
            _Evaluation(
                {"setting": setting_index, "fold": fold}, {**(options or {}), "fold": fold, "train": dict(setting)}
            )
            for setting_index, setting in enumerate(settings)
            for fold in range(folds)
        ]
        return self._evaluate(connection, f"MODEL {quote_identifier(model)}", evaluations)

    def evaluate_extractor(
        self, connection: Connection, extractor: str, settings: Sequence[Mapping[str, Any]]
    ) -> list[Row]:
        """Runs `EVALUATE EXTRACTOR` as one task for each map of options. Each row has its `setting`, an index."""
        evaluations = [
            _Evaluation({"setting": setting_index}, dict(setting)) for setting_index, setting in enumerate(settings)
        ]
        return self._evaluate(connection, f"EXTRACTOR {quote_identifier(extractor)}", evaluations)

    def _evaluate(self, connection: Connection, subject: str, evaluations: list[_Evaluation]) -> list[Row]:
        statement = f"EVALUATE {subject} OPTIONS $options"
        tasks = [
            functools.partial(_fetch_rows, statement=statement, options=evaluation.options)
            for evaluation in evaluations
        ]
        results = self._run_tasks(connection, tasks, is_worker_snapshot=False)
        return [
            {**evaluation.key_columns, **row}
            for evaluation, rows in zip(evaluations, results, strict=True)
            for row in rows
        ]

    def _run_tasks(
        self, connection: Connection, tasks: Sequence[Callable[[Connection], T]], is_worker_snapshot: bool
    ) -> Iterator[T]:
        """Runs each task on a snapshot and yields the results in order. The number of pending results is bounded."""
        ray = import_optional("ray")
        if not ray.is_initialized():
            raise RuntimeError("the cluster is closed. Open another with Cluster()")
        with tempfile.TemporaryDirectory() as temp_directory:
            path = Path(temp_directory, _SNAPSHOT_FILE_NAME)
            connection._write_snapshot(path, is_worker_snapshot)
            snapshot = ray.put(_Snapshot(path.read_bytes(), connection._rule_functions, self._threads))
        remote = ray.remote(num_cpus=self._threads)(_run_on_snapshot)
        queued, pending = deque(tasks), deque[Any]()
        # After an error pending tasks run to completion: cancelling one as it completes can abort Ray 2.61.
        try:
            while queued or pending:
                # Recomputed in each iteration, because the cluster may autoscale.
                worker_count = max(1, int(ray.cluster_resources().get("CPU", 0)) // self._threads)
                while queued and len(pending) < _PENDING_TASKS_PER_WORKER * worker_count:
                    pending.append(remote.remote(snapshot, queued.popleft()))
                result, notices = ray.get(pending[0])
                pending.popleft()
                for notice in notices:
                    warnings.warn(notice, Notice, stacklevel=3)
                yield result
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None


@dataclass
class _Snapshot:
    content: bytes
    rule_functions: dict[str, RuleApplier]
    threads: int


def _run_on_snapshot(snapshot: _Snapshot, task: Callable[[Connection], T]) -> tuple[T, list[str]]:
    os.environ["RAYON_NUM_THREADS"] = str(snapshot.threads)
    with tempfile.TemporaryDirectory() as temp_directory, warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always", Notice)
        Path(temp_directory, _SNAPSHOT_FILE_NAME).write_bytes(snapshot.content)
        with connect(Path(temp_directory, _SNAPSHOT_FILE_NAME), read_only=True, progress=False) as connection:
            for name, applier in snapshot.rule_functions.items():
                connection._add_rule_function(name, applier)
            result = task(connection)
    return result, [str(warning.message) for warning in caught_warnings if warning.category is Notice]


def _score_shard(connection: Connection, extractor: str, path: str, options: str, keep_all: bool) -> tuple[bytes, int]:
    return connection._score_shard(extractor, path, options, keep_all)


def _fetch_rows(connection: Connection, statement: str, options: Row) -> list[Row]:
    return connection.execute(statement, {"options": options}).to_dicts()


def _expand_paths(paths: Paths) -> list[str]:
    files: list[str] = []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        pattern = os.path.expanduser(path)
        matches = [pattern] if os.path.isfile(pattern) else sorted(filter(os.path.isfile, glob.glob(pattern)))
        if not matches:
            raise FileError(f"no such file: {pattern}. Check the path")
        files += map(os.path.abspath, matches)
    return files


@contextmanager
def _override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    previous_values = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in previous_values.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@functools.cache
def _get_ray_home() -> tempfile.TemporaryDirectory[str]:
    """Returns a directory that lives until process exit, because Ray reuses the token in it across clusters."""
    return tempfile.TemporaryDirectory()


def _start_local_ray(cpu_count: int) -> None:
    """Starts a Ray cluster that listens on loopback and contacts no other host."""
    with _override_environment({"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}):
        ray = import_optional("ray")
        # Ray reads that first variable when it is imported, which may have happened already.
        ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
        # Even with statistics off, Ray queries three cloud metadata services unless the home directory contains
        # this file. Its processes therefore get a temporary home directory.
        home = Path(_get_ray_home().name)
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        preserved_variables = {"PYTHONUSERBASE": site.getuserbase(), "XDG_CACHE_HOME": os.path.expanduser("~/.cache")}
        if (token_path := Path.home() / ".ray" / "auth_token").exists():
            preserved_variables["RAY_AUTH_TOKEN_PATH"] = str(token_path)
        with _override_environment({**preserved_variables, **os.environ, "HOME": str(home), "USERPROFILE": str(home)}):
            ray.init("local", num_cpus=cpu_count, include_dashboard=False, log_to_driver=False, logging_level="WARNING")
