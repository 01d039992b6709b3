"""Declares the tools to the SDK, and runs each call on a connection of its own."""

import importlib.metadata
import json
from collections.abc import Callable

import anyio
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent, ToolAnnotations

from plait import errors
from plait.agents import answers
from plait.catalog.users import User
from plait.driver.engine import Engine
from plait.driver.user_connection import UserConnection

_DEFAULT_TIMEOUT = 60
_INSTRUCTIONS = """\
Plait joins several databases and files, and only reads them. Its SQL is DuckDB's. Call `concepts` first: if it lists \
any, a query can name them and leave out FROM and the joins, as in SELECT Customer.Name, sum(Order.Total). Otherwise \
find tables with `tables`, and their columns and keys with `describe`. To search for a column, query \
information_schema.columns. Aggregate and filter in SQL, because results are cut to a few rows."""


def mcp_server(engine: Engine, user: User, max_rows: int) -> MCPServer:
    timeout = engine._state.settings.timeout or _DEFAULT_TIMEOUT
    version = importlib.metadata.version("plait")
    server = MCPServer("plait", instructions=_INSTRUCTIONS, version=version, log_level="WARNING")

    async def answer(question: Callable[[UserConnection], answers.Answer]) -> CallToolResult:
        """Closing the connection stops its statements at the sources, after a timeout or the client's cancellation."""
        warnings: list[errors.Warning] = []
        with UserConnection(engine, user, on_warning=warnings.append) as connection:
            try:
                with anyio.fail_after(timeout):
                    found = await anyio.to_thread.run_sync(question, connection, abandon_on_cancel=True)
            except (TimeoutError, errors.TimedOut):
                raise ToolError(f"The call timed out after {timeout:g} s. Ask for less, or see `explain`.") from None
            except errors.Error as error:
                raise ToolError(str(error)) from None
        found |= {"warnings": [str(each) for each in warnings]} if warnings else {}
        text = json.dumps(found, ensure_ascii=False, separators=(",", ":"))
        return CallToolResult(content=[TextContent(type="text", text=text)], structured_content=found)

    async def tables(source: str | None = None, containing: str | None = None) -> CallToolResult:
        """List the tables and views, with their descriptions and estimated rows.

        `source` limits the list to one source, and `containing` to the names that contain a text.
        """
        return await answer(lambda connection: answers.tables(connection, source, containing))

    async def describe(table: str) -> CallToolResult:
        """Give the columns, types, descriptions, primary key and foreign keys of a table that `tables` lists."""
        return await answer(lambda connection: answers.describe(connection, table))

    async def concepts() -> CallToolResult:
        """List the concepts with their attributes, and the metrics. A query can name them without FROM or joins."""
        return await answer(answers.concepts)

    async def explain(sql: str) -> CallToolResult:
        """Show how a query would run: what each source is asked, with estimates. It does not run the query."""
        return await answer(lambda connection: {"plan": str(connection.explain(answers.only_query(sql)))})

    async def query(sql: str) -> CallToolResult:
        """Run one read-only query, in DuckDB's SQL or over concepts. `truncated` tells whether rows were left out."""
        return await answer(lambda connection: answers.rows(connection, sql, max_rows))

    for tool in (tables, describe, concepts, explain, query):
        server.add_tool(tool, annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False))
    return server
