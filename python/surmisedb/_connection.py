"""`connect`, and the parts of a connection that are written in Python."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from . import _geometric, _native, _progress, _rules

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

RuleType = TypeVar("RuleType", bound=_rules.Rule)


class Connection(_native.Connection):
    """An open database. Calls from several threads are serialized. As a context manager, it closes on exit."""

    # `surmisedb.distributed` sends these to its workers.
    _rule_functions: dict[str, _rules.RuleApplier]

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Commits at the end of the `with` block, or rolls back if the block raises an exception."""
        self.execute("BEGIN")
        try:
            yield self
        except BaseException:
            if self.in_transaction:
                self.execute("ROLLBACK")
            raise
        self.execute("COMMIT")

    def executemany(self, text: str, params: Iterable[Mapping[str, Any]]) -> dict[str, int]:
        """Runs `text` once for each mapping of `params`, in one transaction. Returns the sums of their `counters`."""
        totals: Counter[str] = Counter()
        with self._join_transaction():
            for index, parameters in enumerate(params):
                try:
                    totals.update(self.execute(text, parameters).counters)
                except _native.Error as error:
                    raise type(error)(f"item {index} of `params`: {error}") from None
        return dict(totals)

    def to_torch_geometric(
        self, node_features: _geometric.Features | None = None, edge_features: _geometric.Features | None = None
    ) -> Any:
        """Returns the graph as a `HeteroData`. The arguments list the properties of `x` and `edge_attr`, by type."""
        with self._join_transaction():
            stores = _geometric.collect_arrays(self, node_features or {}, edge_features or {})
        return _geometric.build_hetero_data(stores)

    def _join_transaction(self) -> AbstractContextManager[object]:
        return nullcontext() if self.in_transaction else self.transaction()

    def embeddings(self, model: str, label: str | None = None) -> tuple[list[Any], NDArray[np.float32]]:
        """Returns the `id` of each node with `label` (default: all nodes), and a matrix with one embedding per row."""
        import numpy as np

        ids, values = self._embeddings(model, label)
        return list(ids), np.frombuffer(values, np.float32).reshape(len(ids), -1)

    def rule(
        self, extractor: str, *, name: str | None = None, unchanged: bool = False
    ) -> Callable[[RuleType], RuleType]:
        """Returns a decorator that registers a function as a rule of `extractor`, replacing any rule of the same name.

        The function takes a `Candidate`, and returns True, False or None; or 1, 0 or -1, as in Snorkel. It is not
        stored, so a later process that scores new text must supply it again: with `unchanged=True` to keep the votes
        and the trained model that are already stored.
        """

        def register_rule(function: RuleType) -> RuleType:
            rule_name = _rules.get_rule_name(function) if name is None else name
            if not unchanged:
                _rules.declare_rules(self, extractor, rule_name)
            self._add_rule_function(f"{extractor}.{rule_name}", _rules.RuleApplier(rule_name, function))
            return function

        return register_rule

    def _add_rule_function(self, name: str, applier: _rules.RuleApplier) -> None:
        self._supply_rule(name, applier)
        self._rule_functions[name] = applier


def connect(
    path: str | os.PathLike[str] | None = None,
    *,
    read_only: bool = False,
    engine: Literal["redb", "sled"] | None = None,
    memory: int | None = None,
    timeout: float | None = None,
    file_access: bool = True,
    progress: bool | _progress.ProgressCallback | None = None,
) -> Connection:
    """Opens or creates the database at `path`. Without a path, it is in memory.

    `memory` is the memory limit of running statements, in bytes. `timeout` is the limit per statement, in seconds.
    `progress` enables a progress bar for long statements, by default in a notebook or on a terminal. It may also be
    a callback that receives the task name, the completed step count, and the total step count or None.
    """
    path = None if path is None else os.path.expanduser(path)
    connection = Connection(
        path, read_only, engine, memory, timeout, file_access, _progress.resolve_progress_callback(progress)
    )
    connection._rule_functions = {}
    return connection
