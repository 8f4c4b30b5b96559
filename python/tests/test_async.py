import asyncio

import pytest
import surmisedb

ENDLESS_QUERY = "UNWIND range(1, 1000000000000) AS i WITH i WHERE i < 0 RETURN i"
COUNT_QUERY = "MATCH (n) RETURN count(n)"


def test_executemany_sums_counters_and_is_atomic() -> None:
    con = surmisedb.connect()
    counters = con.executemany("CREATE ({n: 1 / $n})", ({"n": n} for n in [1, 2, 3]))
    assert (counters["nodes_created"], counters["properties_set"]) == (3, 3)
    with pytest.raises(surmisedb.QueryError, match="item 1 of `params`: division by zero"):
        con.executemany("CREATE ({n: 1 / $n})", [{"n": 1}, {"n": 0}])
    assert con.execute(COUNT_QUERY).fetchall() == [(3,)]


def test_cancelling_a_task_stops_its_statement() -> None:
    async def run_test() -> None:
        async with await surmisedb.connect_async() as con:
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(con.execute(ENDLESS_QUERY), 0.05)
            await con.executemany("CREATE ({n: $n})", [{"n": 1}, {"n": 2}])
            assert (await con.execute(COUNT_QUERY)).fetchall() == [(2,)]

    asyncio.run(run_test())


def test_other_tasks_do_not_join_a_transaction() -> None:
    async def run_test() -> None:
        con = await surmisedb.connect_async()
        with pytest.raises(ZeroDivisionError):
            async with con.transaction() as transaction:
                other_task = asyncio.create_task(con.execute("CREATE (:Kept)"))
                await asyncio.gather(transaction.execute("CREATE (:Lost)"), transaction.execute("CREATE (:Lost)"))
                assert (await con.execute(COUNT_QUERY)).fetchall() == [(2,)]
                raise ZeroDivisionError
        await other_task
        async with con.transaction():
            await con.execute("CREATE (:Kept)")
        assert (await con.execute("MATCH (n) RETURN label(n), count(*)")).fetchall() == [("Kept", 2)]

    asyncio.run(run_test())
