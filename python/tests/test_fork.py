"""Connections in processes made by `os.fork()`."""

import multiprocessing
from collections.abc import Callable
from pathlib import Path

import pytest
import surmisedb

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

# Large enough that the commit and the aggregation use the thread pool.
CREATE_NODES = "UNWIND range(1, 200000) AS i CREATE (:A {i: i})"
SUM_NODES = "MATCH (a:A) RETURN sum(a.i % 2)"
HANG_TIMEOUT_SECONDS = 60


def run_in_fork(function: Callable[[], object]) -> object:
    """Returns the result of `function` in a forked child, or the message of the database error that it raises."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def send_result() -> None:
        try:
            sender.send(function())
        except surmisedb.Error as error:
            sender.send(str(error))

    child = context.Process(target=send_result)
    child.start()
    try:
        assert receiver.poll(HANG_TIMEOUT_SECONDS), "the child hung"
        return receiver.recv()
    finally:
        child.kill()
        child.join()


def create_and_sum_nodes(path: Path, engine: str = "redb") -> object:
    with surmisedb.connect(path, engine=engine) as con:
        con.execute(CREATE_NODES)
        return con.execute(SUM_NODES).fetchall()


def test_child_and_grandchild_write_after_parent_used_thread_pool(tmp_path: Path) -> None:
    def write_in_two_generations() -> object:
        return create_and_sum_nodes(tmp_path / "b"), run_in_fork(lambda: create_and_sum_nodes(tmp_path / "c"))

    assert create_and_sum_nodes(tmp_path / "a") == [(100000,)]
    assert run_in_fork(write_in_two_generations) == ([(100000,)], [(100000,)])


def test_inherited_in_memory_connection_is_a_copy() -> None:
    con = surmisedb.connect(":memory:")
    con.execute(CREATE_NODES)
    assert run_in_fork(lambda: con.execute(f"{CREATE_NODES}; {SUM_NODES}").fetchall()) == [(200000,)]
    assert con.execute(SUM_NODES).fetchall() == [(100000,)]


def test_inherited_file_connection_is_rejected_and_parent_keeps_it(tmp_path: Path) -> None:
    with surmisedb.connect(tmp_path / "a") as con:
        con.execute(CREATE_NODES)
        assert "belongs to the parent" in run_in_fork(lambda: con.execute(CREATE_NODES))
        assert run_in_fork(con.close) is None
        rows = run_in_fork(lambda: surmisedb.connect(tmp_path / "a", read_only=True).execute(SUM_NODES).fetchall())
        assert rows == [(100000,)]
        assert con.execute(f"{CREATE_NODES}; CHECK; {SUM_NODES}").fetchall() == [(200000,)]


def test_sled_is_rejected_in_child_after_parent_used_it(tmp_path: Path) -> None:
    create_and_sum_nodes(tmp_path / "a", "sled")
    assert "forked" in run_in_fork(lambda: create_and_sum_nodes(tmp_path / "b", "sled"))
