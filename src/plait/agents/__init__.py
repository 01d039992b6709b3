"""Serves a federation to agents, over the Model Context Protocol."""

from plait import errors
from plait.catalog.users import User
from plait.driver.engine import Engine
from plait.driver.user_connection import users_of


def serve(engine: Engine, user: str | None, max_rows: int) -> None:
    """Answers on standard input and output until the input ends. Without a user, all tables can be read."""
    users = users_of(engine)
    if user is not None and user not in users:
        hint = errors.suggestion(user, users) or f" Add [users.{user}] to the federation file."
        raise errors.ProgrammingError(f'There is no user "{user}".{hint}')
    try:
        from plait.agents.server import mcp_server
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in ("mcp", "anyio"):
            raise
        raise errors.ProgrammingError(f"plait mcp needs {errors.extra('mcp')}") from None
    mcp_server(engine, User("plait") if user is None else users[user], max_rows).run()
