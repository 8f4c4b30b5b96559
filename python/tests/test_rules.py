"""Rules that are Python functions."""

from typing import Any

import pytest
import surmisedb
from surmisedb import Candidate

SCORES_QUERY = "CALL candidates('dag') YIELD id, label_model RETURN id, round(label_model, 4)"
EXTRACT_QUERY = "EXTRACT (d)-[e:DaG]->(g) RETURN d.id, g.id, e.probability"
NEW_TEXT_QUERY = "EXTRACT (d)-[e:DaG]->(g) FROM 'Mutations in ARV4 cause copper rash.' RETURN g.name"


def match_keywords(candidate: Candidate) -> int:
    return 1 if "cause" in candidate.between else 0 if "no association" in candidate.before else -1


@pytest.fixture
def con(demo: surmisedb.Connection) -> surmisedb.Connection:
    demo.execute("IMPORT ARTICLES FROM 'abstracts.pubtator'")
    return demo


def test_function_rule_matches_equivalent_expression_rule(con: surmisedb.Connection) -> None:
    con.rule("dag")(match_keywords)
    con.execute("TRAIN EXTRACTOR dag")
    function_results = [con.execute(query).fetchall() for query in [SCORES_QUERY, EXTRACT_QUERY]]
    con.execute("""
        DROP RULE dag.match_keywords_true; DROP RULE dag.match_keywords_false;
        CREATE RULE dag.yes VOTE true WHEN between CONTAINS 'cause';
        CREATE RULE dag.no VOTE false WHEN before CONTAINS 'no association';
        TRAIN EXTRACTOR dag
    """)
    assert (
        function_results == [con.execute(query).fetchall() for query in [SCORES_QUERY, EXTRACT_QUERY]]
        and function_results[1]
    )


def test_replacement_function_is_called_once_per_candidate(con: surmisedb.Connection) -> None:
    received: list[Candidate] = []
    con.rule("dag", name="it's")(match_keywords)
    con.execute("TRAIN EXTRACTOR dag")
    con.rule("dag", name="it's")(lambda candidate: received.append(candidate) or candidate.source_first)
    assert con.execute("TRAIN EXTRACTOR dag").to_dicts()[0]["candidates"] == len(received)
    assert vars(received[0]).keys() == Candidate.__annotations__.keys()
    assert (received[0].source_id, received[0].target_mention) == ("D1", "DRM3")
    assert sum(coverage for (coverage,) in con.execute("CALL rules('dag') YIELD coverage RETURN coverage")) == 1


def test_reopened_database_needs_function_only_for_new_text(con: surmisedb.Connection) -> None:
    con.rule("dag")(match_keywords)
    expected = con.execute(f"TRAIN EXTRACTOR dag; {EXTRACT_QUERY}").fetchall()
    con.close()
    with surmisedb.connect("demo.surmise", read_only=True) as reopened:
        assert reopened.execute(EXTRACT_QUERY).fetchall() == expected
        with pytest.raises(surmisedb.QueryError, match="`dag.match_keywords`, which this program has not supplied"):
            reopened.execute(NEW_TEXT_QUERY)
        reopened.rule("dag", unchanged=True)(match_keywords)
        assert reopened.execute(NEW_TEXT_QUERY).fetchall() == [("ARV4",)]


def test_function_exception_aborts_statement(con: surmisedb.Connection) -> None:
    cases: list[tuple[Any, type[Exception], str]] = [
        (lambda _: 1 / 0, ZeroDivisionError, "zero"),
        (lambda _: "yes", TypeError, "`failing` returned 'yes'"),
        (lambda _: con.execute("RETURN 1"), surmisedb.QueryError, "cannot use a connection"),
    ]
    for function, error_type, message in cases:
        con.rule("dag", name="failing")(function)
        with pytest.raises(error_type, match=message):
            con.execute("TRAIN EXTRACTOR dag")
    assert con.execute("CALL extractors() YIELD trained RETURN trained").fetchall() == [(False,)]
    with pytest.raises(surmisedb.QueryError, match="no extractor `dog`"):
        con.rule("dog")(match_keywords)
