"""Runs a Dask worker in this process, for `plait worker`."""

import asyncio
import json
import logging
import signal
import ssl
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask.config
from distributed import Security, Worker
from distributed.comm.addressing import get_address_host_port, normalize_address, parse_address

from plait import errors
from plait.catalog.federation import Federation, read_federation
from plait.catalog.settings import settings_from
from plait.cluster.plugin import Plugin, check_privacy, near_sources
from plait.cluster.site import Site
from plait.wording import size

Tell = Callable[[str], None]
_JOINING_SECONDS = 60
_DASK = {
    # Dask's profiler and its watch on the event loop would take some 5% of a core, also from an idle worker.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    # Dask spills the pieces that wait beyond this share of the limit. Plait keeps to the limit with the rest.
    "distributed.worker.memory.target": 0.25,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
}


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


def make_certificates() -> str:
    """Adds a certificate and its key to Dask's configuration, for all three roles. Returns what to tell the user."""
    if dask.config.get("distributed.comm.tls.ca-file", None):
        return "Dask's configuration has a certificate already, so nothing was changed."
    made, file = Security.temporary(), Path(dask.config.PATH, "plait-tls.json")  # type: ignore[no-untyped-call]
    pair = {"cert": made.tls_worker_cert, "key": made.tls_worker_key}
    tls = {"ca-file": made.tls_ca_file, "scheduler": pair, "worker": pair, "client": pair}
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(mode=0o600, exist_ok=False)
        file.write_text(json.dumps({"distributed": {"comm": {"tls": tls}}}))
    except OSError as error:
        raise errors.OperationalError(f"Cannot write {file}: {error.strerror}.") from None
    return f"Wrote {file}. It lasts a year, and whoever has a copy can use the cluster."


def serve(
    scheduler: str,
    file: str | None,
    near: Sequence[str] | None,
    name: str | None,
    listener: Listener,
    settings: Mapping[str, Any],
    tell: Tell,
) -> None:
    """Until a signal comes. Mistakes are found before anything listens."""
    security = listener.security()
    scheduler = _checked(scheduler, listener, has_tls=bool(security.tls_ca_file and security.tls_worker_cert))
    protocol = parse_address(scheduler)[0]
    if not listener.is_insecure:
        check_privacy(scheduler, "Give --insecure")
    if file is None and near:
        raise errors.ProgrammingError("--near needs a federation file. Name it with -f.")
    federation = Federation() if file is None else read_federation(file)
    near_sources(federation, near)
    limits = settings_from({**federation.settings, **settings}, Path())
    plugin = Plugin(file, near, insecure=listener.is_insecure, **{**settings, "memory_limit": limits.memory_limit})
    options = {"name": name, "host": listener.host, "port": listener.port, "protocol": protocol, "security": security}
    options |= {"memory_limit": limits.memory_limit, "local_directory": limits.spill_directory}
    logging.getLogger("distributed").setLevel(dask.config.get("logging.distributed", "warning").upper())
    tell(f"Joining the scheduler at {scheduler}.")
    try:
        with dask.config.set(_DASK):
            asyncio.run(_work(scheduler, plugin, options, tell))
    except (OSError, RuntimeError, ValueError, ssl.SSLError) as error:
        if isinstance(cause := error.__cause__ or error, errors.Error):
            raise cause from None
        how = str(cause) or f"it has not answered for {_JOINING_SECONDS} seconds."
        raise errors.OperationalError(f"The worker cannot join the scheduler at {scheduler}: {how}") from None


def _checked(scheduler: str, listener: Listener, *, has_tls: bool) -> str:
    try:
        address = normalize_address(scheduler if "://" in scheduler or not has_tls else f"tls://{scheduler}")
        get_address_host_port(address)
    except (ValueError, AssertionError):
        message = "A scheduler's address is of the form tcp://HOST:PORT or tls://HOST:PORT."
        raise errors.ProgrammingError(message) from None
    if (not has_tls) if address.startswith("tls://") else listener.cert:
        raise errors.ProgrammingError(
            "TLS needs a tls:// scheduler and a certificate. Run `plait certificates`, "
            "or give --tls-ca-file, --tls-cert and --tls-key."
        )
    return address


async def _work(scheduler: str, plugin: Plugin, options: Mapping[str, Any], tell: Tell) -> None:
    # Dask's status pages have no login, so they never leave loopback.
    fixed: dict[str, Any] = {"dashboard_address": "127.0.0.1:0", "death_timeout": _JOINING_SECONDS}
    closing: list[asyncio.Task[Any]] = []
    async with Worker(scheduler, plugins=(plugin,), **fixed, **options) as worker:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(
                number, lambda: closing.append(asyncio.create_task(worker.close(reason="signal")))
            )
        assert plugin.site is not None
        tell(_introduction(plugin.site, worker.address))
        await worker.finished()
    if not closing:
        # As a failure, so that a service manager starts it again.
        raise errors.OperationalError(f"The scheduler at {scheduler} has gone, or has dismissed this worker.")


def _introduction(site: Site, address: str) -> str:
    offered = f"offers {', '.join(site.near)}" if site.near else "offers no source, and only computes"
    return (
        f'Worker "{site.member.name}" listens at {address} and {offered}.\n'
        f"A query may use {size(site.settings.memory_limit)} of memory, and spills to {site.folder}."
    )
