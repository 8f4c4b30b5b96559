"""Jobs on a local Ray cluster with two workers."""

import doctest
import os
import secrets
import signal
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
import pytest
import surmisedb
from conftest import REPOSITORY
from surmisedb.distributed import Cluster

pytestmark = pytest.mark.filterwarnings("ignore:the graph is too small")

EXTRACT_QUERY = "EXTRACT (d)-[e:DaG]->(g) RETURN d.id, g.id, e.probability, e.evidence ORDER BY d.id, g.id"
IRRELEVANT_ARTICLE = "{0}|t|Nothing to see.\n{0}|a|The weather was fine.\n\n"


@pytest.fixture(scope="module")
def cluster() -> Iterator[Cluster]:
    with pytest.MonkeyPatch.context() as patch:
        # Ray would generate a random token. A known token lets another process connect.
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        with Cluster(workers=2) as cluster:
            yield cluster


@pytest.fixture
def con(demo: surmisedb.Connection) -> surmisedb.Connection:
    """Trained on a quarter of the abstracts. Six shards contain all abstracts, plus articles without relations."""
    articles = [article + "\n\n" for article in Path("abstracts.pubtator").read_text().strip().split("\n\n")]
    Path("sample.pubtator").write_text("".join(articles[:12]))
    for shard in range(6):
        Path(f"shard{shard}.pubtator").write_text(
            "".join(articles[8 * shard :][:8]) + IRRELEVANT_ARTICLE.format(900 + shard)
        )
    demo.execute("""
        DROP EXTRACTOR dag; CREATE EXTRACTOR dag FOR (:Disease)-[:DaG]->(:Gene) OPTIONS {rules: 'associates'};
        IMPORT ARTICLES FROM 'sample.pubtator'; TRAIN EXTRACTOR dag
    """)
    return demo


def extract_in_single_process(con: surmisedb.Connection) -> list[tuple[Any, ...]]:
    edges = con.execute(f"BEGIN; IMPORT ARTICLES FROM 'shard*'; {EXTRACT_QUERY}").fetchall()
    assert len(edges) > len(con.execute(f"ROLLBACK; {EXTRACT_QUERY}"))
    return edges


def test_mine_matches_single_process_and_is_idempotent(cluster: Cluster, con: surmisedb.Connection) -> None:
    expected = extract_in_single_process(con)
    counts = cluster.mine(con, "dag", "shard*")
    assert counts == {"added": 36, "updated": 0, "unchanged": 12, "left_out": 6, "skipped": 0}
    assert con.execute(EXTRACT_QUERY).fetchall() == expected
    assert cluster.mine(con, "dag", "shard*") == {**counts, "added": 0, "unchanged": 48}
    assert con.execute(EXTRACT_QUERY).fetchall() == expected
    assert cluster.mine(con, "dag", "shard*", keep_all=True)["added"] == 6


def test_training_after_mining_equals_training_after_import(cluster: Cluster, con: surmisedb.Connection) -> None:
    Path("shard6.pubtator").write_text(
        "990|t|ARV4 is not linked to harbour lung.\n"
        "990\t0\t4\tARV4\tGene\t104\n990\t22\t34\tharbour lung\tDisease\tX003\n"
    )
    train = "TRAIN EXTRACTOR dag OPTIONS {classifier: 'ngrams'}"
    expected = con.execute(f"BEGIN; IMPORT ARTICLES FROM 'shard*'; {train}").fetchall()
    con.execute("ROLLBACK")
    assert cluster.mine(con, "dag", "shard*")["left_out"] == 6
    assert con.execute(train).fetchall() == expected


def test_irrelevant_revision_removes_evidence(cluster: Cluster, con: surmisedb.Connection) -> None:
    Path("shard6.pubtator").write_text(IRRELEVANT_ARTICLE.format(3) + IRRELEVANT_ARTICLE.format(30))
    expected = extract_in_single_process(con)
    cluster.mine(con, "dag", "shard*")
    assert con.execute(EXTRACT_QUERY).fetchall() == expected


def test_worker_crash_does_not_change_result(cluster: Cluster, con: surmisedb.Connection) -> None:
    driver_pid, crash_marker, crash_source_id = os.getpid(), Path("crash_marker").absolute(), "D20"
    crash_marker.touch()

    @con.rule("dag")
    def crash_once(candidate: surmisedb.Candidate) -> bool | None:
        if os.getpid() != driver_pid and candidate.source_id == crash_source_id and crash_marker.exists():
            crash_marker.unlink(missing_ok=True)
            os.kill(os.getpid(), signal.SIGKILL)
        return "cause" in candidate.between or None

    con.execute("TRAIN EXTRACTOR dag")
    expected = extract_in_single_process(con)
    cluster.mine(con, "dag", "shard*")
    assert not crash_marker.exists()
    assert con.execute(EXTRACT_QUERY).fetchall() == expected


def test_driver_does_not_recompute_worker_scores(cluster: Cluster, con: surmisedb.Connection) -> None:
    driver_pid, calls = os.getpid(), []
    con.rule("dag", name="counted")(lambda _: calls.append(1) if os.getpid() == driver_pid else None)
    con.execute("TRAIN EXTRACTOR dag")
    for article in range(1, 13):
        con.execute("DROP ARTICLE $id", {"id": article})
    calls.clear()
    cluster.mine(con, "dag", "abstracts.pubtator")
    assert len(con.execute(EXTRACT_QUERY)) > 0 and not calls


def test_malformed_shard_is_reported_or_skipped(cluster: Cluster, con: surmisedb.Connection) -> None:
    Path("bad.tsv").write_text("id\ttext\n77\n")
    with pytest.raises(surmisedb.DataError, match="bad.tsv, line 2"):
        cluster.mine(con, "dag", "bad.tsv")
    with pytest.warns(surmisedb.Notice, match="bad.tsv, line 2"):
        assert cluster.mine(con, "dag", "bad.tsv", options={"on_error": "skip"})["skipped"] == 1
    with pytest.raises(surmisedb.FileError, match="nowhere"):
        cluster.mine(con, "dag", "nowhere*")


def test_evaluation_matches_single_process(cluster: Cluster, con: surmisedb.Connection) -> None:
    train = "TRAIN MODEL m FOR (:Disease)-[:DaG]->(:Gene) OPTIONS $options"
    settings = [{"method": "distmult", "epochs": epochs, "dimensions": 16} for epochs in [1, 8]]
    con.execute(train, {"options": {"method": "degree"}})
    rows = cluster.evaluate_model(con, "m", folds=3, settings=settings)
    for setting_index, setting in enumerate(settings):
        expected = con.execute(f"{train}; EVALUATE MODEL m OPTIONS {{folds: 3}}", {"options": setting}).to_dicts()[0]
        mrr = [row["mrr"] for row in rows if (row["setting"], row["model"]) == (setting_index, "m")]
        assert len(mrr) == 3 and statistics.mean(mrr) == pytest.approx(expected["mrr"], abs=2e-4)
    options = {"folds": 2, "classifier": "none"}
    expected_rows = con.execute("EVALUATE EXTRACTOR dag OPTIONS $o", {"o": options}).to_dicts()
    assert cluster.evaluate_extractor(con, "dag", [options]) == [{"setting": 0, **row} for row in expected_rows]


def test_local_cluster_listens_on_loopback_only(cluster: Cluster) -> None:
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [socket for process in processes for socket in process.net_connections()]
    addresses = {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN}
    assert addresses and addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_another_process_connects_by_address(cluster: Cluster, con: surmisedb.Connection) -> None:
    import ray

    expected = extract_in_single_process(con)
    con.close()
    script = """if True:
        import sys, surmisedb, surmisedb.distributed
        with surmisedb.distributed.Cluster(sys.argv[1]) as cluster:
            cluster.mine(surmisedb.connect("demo.surmise"), "dag", "shard*")
    """
    loopback_environment = {**os.environ, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    subprocess.run(
        [sys.executable, "-c", script, ray.get_runtime_context().gcs_address], check=True, env=loopback_environment
    )
    assert surmisedb.connect("demo.surmise").execute(EXTRACT_QUERY).fetchall() == expected


def test_doctests_pass(cluster: Cluster, demo_directory: Path) -> None:
    result = doctest.testfile(str(REPOSITORY / "docs" / "distributed.md"), module_relative=False)
    assert result.attempted > 0 and result.failed == 0
