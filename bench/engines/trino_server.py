"""One Trino node from conda-forge, on loopback, with a catalog for each source that is a server."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from bench.engines import Service, trino
from testbed import install
from testbed.cache import CACHE, locked
from testbed.login import HOST
from testbed.processes import Process
from testbed.programs import Unavailable
from testbed.servers import free_port

_VERSION = "434"
_CONNECTORS = {"postgresql": "postgresql", "mysql": "mariadb"}
_JVM = ("-Xmx8G", "-XX:+ExitOnOutOfMemoryError", "-XX:ReservedCodeCacheSize=512M", "-Djdk.attach.allowAttachSelf=true")


@contextmanager
def serve(urls: dict[str, str]) -> Iterator[Service]:
    java, home = _install()
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="plait-trino-") as name:
        folder = Path(name)
        _configure(folder, home, port, urls)
        command = [str(java), *_JVM, "-cp", f"{home}/lib/*", "-Dconfig=etc/config.properties"]
        command += ["io.trino.server.TrinoServer"]
        with Process(command, folder / "server.log", temporary=folder, cwd=folder) as server:
            try:
                server.wait_until(lambda: _is_ready(server.log, port, folder), pause=0.2)
            except RuntimeError as error:
                raise Unavailable(f"Trino: {error}") from None
            yield Service(f"{HOST}:{port}", server.process.pid)


def _install() -> tuple[Path, Path]:
    """The Java program and Trino's folder."""
    prefix = CACHE / "programs" / "trino"
    java, home = prefix / "bin" / "java", prefix / "opt" / "trino-server"
    with locked(prefix.parent):
        if not (java.exists() and home.exists()):
            install.from_conda_forge(f"trino-server={_VERSION}", prefix)
    if not (java.exists() and home.exists()):
        raise Unavailable("Trino could not be installed from conda-forge. That needs micromamba, mamba or conda.")
    return java, home


def _configure(folder: Path, home: Path, port: int, urls: dict[str, str]) -> None:
    (folder / "etc" / "catalog").mkdir(parents=True)
    node = {
        "node.environment": "bench",
        "node.bind-ip": HOST,
        "node.internal-address": HOST,
        "http-server.http.port": port,
        "http-server.log.enabled": "false",
        "discovery.uri": f"http://{HOST}:{port}",
        "query.max-memory-per-node": "5GB",
        # A query whose client was stopped for taking too long must not run on beside the next.
        "query.client.timeout": "10s",
    }
    _write_properties(folder / "etc" / "config.properties", node)
    # Only the plugins in use are loaded, to start sooner.
    (folder / "plugin").mkdir()
    for plugin in _CONNECTORS.values():
        (folder / "plugin" / plugin).symlink_to(home / "plugin" / plugin)
    for source, text in urls.items():
        url = urlsplit(text)
        if connector := _CONNECTORS.get(url.scheme):
            database = url.path if connector == "postgresql" else ""
            catalog: dict[str, object] = {
                "connector.name": connector,
                "connection-url": f"jdbc:{connector}://{url.hostname}:{url.port}{database}",
                "connection-user": url.username,
                "connection-password": url.password,
            }
            _write_properties(folder / "etc" / "catalog" / f"{source}.properties", catalog)


def _write_properties(path: Path, properties: dict[str, object]) -> None:
    path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))


def _is_ready(log: Path, port: int, folder: Path) -> bool:
    """The node takes work for a catalog only some seconds after its start, so each is asked."""
    if "SERVER STARTED" in log.read_text(errors="replace"):
        with suppress(trino.QueryFailed):
            for catalog in (folder / "etc" / "catalog").iterdir():
                probe = f"SELECT * FROM TABLE({catalog.stem}.system.query(query => 'SELECT 1 AS one'))"
                list(trino.pages(f"{HOST}:{port}", probe))
            return True
    return False
