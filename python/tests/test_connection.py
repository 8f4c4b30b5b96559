import doctest
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

import pytest
import surmisedb

LONG_RUNNING_QUERY = (
    "UNWIND range(1, 1000000) AS a UNWIND range(1, 1000000) AS b WITH a + b AS c WHERE c < 0 RETURN count(*)"
)


def test_doctests_pass(demo_directory: Path) -> None:
    doc_path = Path(__file__).parents[2] / "docs" / "python.md"
    for result in [doctest.testmod(surmisedb), doctest.testfile(str(doc_path), module_relative=False)]:
        assert result.attempted > 0 and result.failed == 0


@pytest.mark.parametrize("value", [None, True, 0, 0.0, 2**63 - 1, "α\0'", [1, "a", [None]], {"k": {"n": 1.5}}])
def test_parameter_round_trips(value: Any) -> None:
    [(returned,)] = surmisedb.connect().execute("RETURN $value", {"value": value}).fetchall()
    assert returned == value and type(returned) is type(value)


def test_invalid_parameter_error_names_parameter() -> None:
    cyclic_list: list[Any] = []
    cyclic_list.append(cyclic_list)
    for value in [object(), 2**64, {1: 2}, cyclic_list]:
        with pytest.raises((TypeError, ValueError), match="`bad`"):
            surmisedb.connect().execute("RETURN $bad", {"bad": value})


def test_close_persists_commits_and_rolls_back_open_transaction(tmp_path: Path) -> None:
    with surmisedb.connect(tmp_path / "graph") as con:
        con.execute("CREATE (:A {n: 1}); BEGIN; CREATE (:A {n: 2})")
    [(node,)] = surmisedb.connect(tmp_path / "graph", read_only=True).execute("MATCH (a) RETURN a")
    assert node == {"id": 0, "labels": ["A"], "properties": {"n": 1}}


def test_tilde_expands_to_home_directory(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HOME", str(tmp_path))
    surmisedb.connect("~/graph").close()
    assert (tmp_path / "graph").is_file()


def test_result_outlives_connection() -> None:
    con = surmisedb.connect()
    result = con.execute("RETURN 1")
    con.close()
    assert result.fetchall() == [(1,)]
    with pytest.raises(surmisedb.QueryError, match="closed"):
        con.execute("RETURN 1")


def test_errors_map_to_exception_classes() -> None:
    with pytest.raises(surmisedb.QueryError, match="line 1"):
        surmisedb.connect().execute("RETURN (")
    with pytest.raises(surmisedb.FileError, match="nowhere.tsv"):
        surmisedb.connect().execute("IMPORT NODES FROM 'nowhere.tsv'")
    with pytest.raises(surmisedb.CancelledError):
        surmisedb.connect(timeout=0.05).execute(LONG_RUNNING_QUERY)


def test_notices_are_warnings() -> None:
    con = surmisedb.connect()
    con.execute("CREATE (:Gene)")
    with pytest.warns(surmisedb.Notice, match="Gene"):
        con.execute("MATCH (g:Gen) RETURN g")


def test_interrupt_from_another_thread_cancels_statement() -> None:
    con = surmisedb.connect()
    threading.Timer(0.2, con.interrupt).start()
    with pytest.raises(surmisedb.CancelledError):
        con.execute(LONG_RUNNING_QUERY)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_sigint_cancels_statement_and_connection_stays_usable() -> None:
    con, previous_handler = surmisedb.connect(), signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        con.execute(LONG_RUNNING_QUERY)
    signal.signal(signal.SIGINT, previous_handler)
    assert con.execute("RETURN 1").fetchall() == [(1,)]


def test_module_runs_command_line() -> None:
    command = [sys.executable, "-m", "surmisedb", "--format", "jsonl", "-c", "RETURN 1 AS n"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == '{"n":1}\n'


def test_transaction_block_commits_or_rolls_back() -> None:
    con = surmisedb.connect()
    with con.transaction():
        assert con.execute("CREATE (:Committed)").counters["nodes_created"] == 1 and con.in_transaction
    with pytest.raises(ZeroDivisionError), con.transaction():
        con.execute("CREATE (:RolledBack)")
        raise ZeroDivisionError
    assert not con.in_transaction and con.execute("MATCH (n) RETURN labels(n)").fetchall() == [(["Committed"],)]


def test_fetch_advances_cursor_and_conversion_returns_all_rows() -> None:
    result = surmisedb.connect().execute("UNWIND range(1, 4) AS n RETURN n")
    assert (result.fetchone(), result.fetchmany(2), list(result), result.fetchall()) == ((1,), [(2,), (3,)], [(4,)], [])
    assert len(result) == 4 and result.to_dicts() == [{"n": n} for n in [1, 2, 3, 4]]


def test_html_repr_escapes_and_truncates() -> None:
    result = surmisedb.connect().execute("UNWIND range(1, 60) AS n RETURN '<script>' AS `<b>`")
    html = result._repr_html_()
    assert html.count("&lt;script&gt;") == 50 and "<b>" not in html and "of 60 rows" in html


def test_progress_callback_is_called_and_its_exception_aborts_statement(demo_directory: Path) -> None:
    reports: list[tuple[str, int, int | None]] = []
    surmisedb.connect(progress=lambda *report: reports.append(report)).execute("IMPORT NODES FROM 'nodes.tsv'")
    assert reports[0] == ("Reading nodes.tsv", 0, Path("nodes.tsv").stat().st_size)
    con = surmisedb.connect(progress=lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        con.execute("IMPORT NODES FROM 'nodes.tsv'")
    assert con.execute("MATCH (n) RETURN count(*)").fetchall() == [(0,)]


def test_progress_bar_appears_only_after_delay(
    demo_directory: Path, capsys: pytest.CaptureFixture[str], monkeypatch: pytest.MonkeyPatch
) -> None:
    for delay_seconds, expected_visible in [(3600, False), (0, True)]:
        monkeypatch.setattr("surmisedb._progress.DISPLAY_DELAY_SECONDS", delay_seconds)
        surmisedb.connect(progress=True).execute("IMPORT NODES FROM 'nodes.tsv'")
        assert ("Reading nodes.tsv" in capsys.readouterr().err) == expected_visible


def test_invalid_params_and_closed_connection_raise() -> None:
    con: Any = surmisedb.connect()
    for params in [[1], {1: 2}, "text"]:
        with pytest.raises(TypeError):
            con.execute("RETURN 1", params)
    con.close()
    for operation in [con.transaction().__enter__, lambda: con.embeddings("m")]:
        with pytest.raises(surmisedb.QueryError, match="closed"):
            operation()
