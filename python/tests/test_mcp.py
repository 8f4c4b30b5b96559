"""Runs the official MCP client against the `surmise` binary, which cargo must have built."""

import asyncio
import subprocess
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import pytest
from conftest import REPOSITORY
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

BINARY = REPOSITORY / "target" / "release" / "surmise"
READ_TOOLS = ["get_schema", "run_query", "search", "predict_edges", "find_evidence"]


@pytest.fixture(scope="module")
def database(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("mcp") / "demo.surmise"
    subprocess.run([BINARY, path, "--demo"], check=True, stdin=subprocess.DEVNULL, capture_output=True)
    return path


def run_session(database: Path, flags: list[str], scenario: Callable[[ClientSession], Awaitable[None]]) -> None:
    async def connect_and_run() -> None:
        server = StdioServerParameters(command=str(BINARY), args=[str(database), "--mcp", *flags], cwd=database.parent)
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            await session.initialize()
            await scenario(session)

    asyncio.run(connect_and_run())


async def call_tool(session: ClientSession, name: str, **arguments: Any) -> Any:
    result = await session.call_tool(name, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def get_error(session: ClientSession, name: str, **arguments: Any) -> str:
    result = await session.call_tool(name, arguments)
    assert result.is_error, result.content
    return result.content[0].text


def test_tools_describe_search_predict_and_cite(database: Path) -> None:
    async def scenario(session: ClientSession) -> None:
        assert [tool.name for tool in (await session.list_tools()).tools] == READ_TOOLS
        schema = await call_tool(session, "get_schema")
        assert "Gene" in [row["label"] for row in schema["nodes"]["rows"]]
        assert schema["models"]["rows"] and schema["extractors"]["rows"]

        names = await call_tool(session, "search", text="MEADOW")
        assert names["rows"][0]["properties"]["name"] == "meadow wheeze"
        for scope, words in [("documents", "mucus"), ("articles", "meadow wheeze")]:
            found = await call_tool(session, "search", text=f'"{words}"', scope=scope, limit=1)
            assert words in found["rows"][0]["text"].lower()

        predictions = await call_tool(session, "predict_edges", edge_type="DaG", source="Meadow Wheeze", limit=3)
        assert len(predictions["rows"]) == 3
        assert 0 < predictions["rows"][0]["probability"] <= 1 and predictions["rows"][0]["reasons"]
        claims = await call_tool(session, "find_evidence", edge_type="DaG", source="meadow wheeze")
        assert claims["rows"][0]["evidence"][0]["text"]
        assert "'nobody'" in await get_error(session, "predict_edges", edge_type="DaG", source="nobody")

    run_session(database, [], scenario)


def test_writes_and_files_are_rejected_by_default(database: Path) -> None:
    (database.parent / "nodes.csv").write_text("id,kind\nx,Gene\n")

    async def scenario(session: ClientSession) -> None:
        assert "read-only" in await get_error(session, "run_query", query="CREATE (:Gene)")
        for query in [
            "IMPORT NODES FROM 'nodes.csv'",
            "LOAD CSV FROM 'nodes.csv' AS row RETURN row",
            "EXPORT (RETURN 1) TO 'output.csv'",
            "BACKUP TO 'output.csv'",
        ]:
            assert "needs file or network access" in await get_error(session, "run_query", query=query)

    run_session(database, [], scenario)
    assert not (database.parent / "output.csv").exists()


def test_results_are_bounded_in_rows_size_and_time(database: Path) -> None:
    async def scenario(session: ClientSession) -> None:
        endless = "UNWIND range(1, 1000000000000) AS i"
        result = await call_tool(session, "run_query", query=f"{endless} RETURN i + $n AS i", parameters={"n": 1})
        assert (len(result["rows"]), result["rows"][0], "truncated" in result) == (100, {"i": 2}, True)
        result = await call_tool(session, "run_query", query=f"{endless} RETURN range(1, 500) AS list", limit=10**6)
        assert len(result["rows"]) < 1000 and result["rows"][0]["list"][-1] == "... (400 more items)"
        assert "time" in await get_error(session, "run_query", query=f"{endless} RETURN count(*)")

    run_session(database, ["--timeout", "1"], scenario)


def test_allow_writes_enables_labels_and_review(database: Path) -> None:
    async def scenario(session: ClientSession) -> None:
        [extractor, *_] = (await call_tool(session, "get_schema"))["extractors"]["rows"]
        sentences = await call_tool(session, "list_sentences_to_label", extractor=extractor["name"], limit=1)
        await call_tool(
            session, "label_sentence", extractor=extractor["name"], id=sentences["rows"][0]["id"], label=True
        )
        assert sentences != await call_tool(session, "list_sentences_to_label", extractor=extractor["name"], limit=1)

        [row] = (await call_tool(session, "predict_edges", edge_type="DaG", source="D2", limit=1))["rows"]
        edge = {"edge_type": "DaG", "source": "D2", "target": row["target_node"]["id"]}
        await call_tool(session, "review_edge", origin="prediction", accept=True, **edge)
        query = "MATCH ({id: $source})-[e:DaG]->({id: $target}) RETURN e.origin AS origin"
        assert (await call_tool(session, "run_query", query=query, parameters=edge))["rows"] == [
            {"origin": "predicted"}
        ]

    run_session(database, ["--allow-writes"], scenario)
