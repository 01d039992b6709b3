"""Runs a Dask worker in this process, for `plait worker`."""

import asyncio
import signal
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distributed import Security, Worker
from distributed.comm.addressing import get_address_host_port, normalize_address, parse_address, unparse_host_port

from plait import errors
from plait.catalog.federation import read_federation
from plait.cluster.plugin import Plugin, check_privacy, near_sources

_JOINING_SECONDS = 60
_REMEDY = "Give --insecure"


@dataclass(frozen=True)
class Listener:
    host: str
    port: int
    ca_file: Path | None
    cert: Path | None
    key: Path | None
    is_insecure: bool

    def security(self) -> Any:
        """What the flags leave out comes from Dask's configuration."""
        files = {"tls_ca_file": self.ca_file, "tls_worker_cert": self.cert, "tls_worker_key": self.key}
        for file in (each for each in files.values() if each is not None and not each.is_file()):
            raise errors.ProgrammingError(f"There is no file {file}.")
        return Security(**{name: str(file) for name, file in files.items() if file is not None})  # type: ignore[no-untyped-call]


def serve(
    scheduler: str,
    file: str | None,
    near: Sequence[str] | None,
    name: str | None,
    listener: Listener,
    settings: Mapping[str, Any],
) -> None:
    """Until the scheduler closes, or a signal comes. Mistakes are found before anything listens."""
    security = listener.security()
    has_tls = bool(security.tls_ca_file and security.tls_worker_cert)
    try:
        scheduler = normalize_address(scheduler if "://" in scheduler or not has_tls else f"tls://{scheduler}")
        get_address_host_port(scheduler)
    except (ValueError, AssertionError):
        raise errors.ProgrammingError(
            "A scheduler's address is of the form tcp://HOST:PORT or tls://HOST:PORT."
        ) from None
    protocol = parse_address(scheduler)[0]
    if has_tls != (protocol == "tls"):
        raise errors.ProgrammingError("TLS needs a tls:// scheduler, and --tls-ca-file, --tls-cert and --tls-key.")
    # A scheduler can make a worker run any code, too.
    for address in (
        () if listener.is_insecure else (scheduler, f"{protocol}://{unparse_host_port(listener.host, listener.port)}")
    ):
        check_privacy(address, _REMEDY)
    if file is not None:
        near_sources(read_federation(file), near)
    elif near:
        raise errors.ProgrammingError("--near needs a federation file. Name it with -f.")
    options = {"name": name, "host": listener.host, "port": listener.port, "protocol": protocol, "security": security}
    folder = settings.get("spill_directory")
    options["local_directory"] = folder and str(folder)
    plugin = Plugin(
        file, near, insecure=listener.is_insecure, **{**settings, "spill_directory": None} if folder else settings
    )
    try:
        asyncio.run(_work(scheduler, plugin, options))
    except (OSError, RuntimeError, ValueError, ssl.SSLError) as error:
        if isinstance(cause := error.__cause__ or error, errors.Error):
            raise cause from None
        raise errors.OperationalError(
            f"The worker cannot join the scheduler at {scheduler}: {cause or error}"
        ) from None


async def _work(scheduler: str, plugin: Plugin, options: Mapping[str, Any]) -> None:
    # Plait keeps to its own memory limit. Dask's status pages have no login, so they never leave loopback.
    fixed: dict[str, Any] = {"memory_limit": 0, "dashboard_address": "127.0.0.1:0", "death_timeout": _JOINING_SECONDS}
    async with Worker(scheduler, plugins=(plugin,), **fixed, **options) as worker:
        closing: list[asyncio.Task[Any]] = []
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(
                number, lambda: closing.append(asyncio.create_task(worker.close(reason="signal")))
            )
        await worker.finished()
