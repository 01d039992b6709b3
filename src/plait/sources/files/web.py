"""A session on one file at an `http://` or `https://` URL. It reads a copy, which it renews when the file changes."""

import base64
import contextlib
import email.utils
import gzip
import http.client
import os
import shutil
import tempfile
import urllib.error
import urllib.request
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from email.message import Message
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote, urlsplit

from plait import errors
from plait.algebra.tables import Table, TableName
from plait.sources.config import SourceConfig
from plait.sources.files import discovery, file_names
from plait.sources.files.discovery import Discovered, File, Location
from plait.sources.files.format import CHUNK_BYTES
from plait.sources.files.session import FileSession
from plait.sources.session import Session, Workspace

_EXTENSIONS = {
    "text/csv": "csv",
    "text/tab-separated-values": "tsv",
    "application/json": "json",
    "application/x-ndjson": "jsonl",
    "application/vnd.apache.parquet": "parquet",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
}
_UNESCAPED = "%/:=&?~+!$,;'@()*[]"


def connect(config: SourceConfig, workspace: Workspace) -> Session:
    copy = Copy(config, workspace)
    try:
        copy.renew()
        return WebSession(copy, workspace)
    except BaseException:
        copy.remove()
        raise


class Copy:
    """The file in a folder of the spill directory."""

    def __init__(self, config: SourceConfig, workspace: Workspace) -> None:
        self.config, self._most_bytes = config, workspace.spill_bytes
        try:
            url = urlsplit(config.url)
            host = url.netloc.rpartition("@")[2]
            if not url.hostname or url.port == 0:
                raise ValueError
        except ValueError:
            raise config.error(
                errors.ProgrammingError, f'The URL of source "{config.name}" is not of the form https://host/path.'
            ) from None
        self.shown = f"{url.scheme}://{host}{url.path}"
        """Without the login and the query, which may hold a signature."""
        escaped = {part: quote(getattr(url, part), _UNESCAPED) for part in ("path", "query")}
        self._url = url._replace(netloc=host, fragment="", **escaped).geturl()
        password = unquote(url.password or "") if config.password is None else config.password
        self._login = f"{unquote(url.username or '')}:{password}" if url.username or password else ""
        self._folder = Path(tempfile.mkdtemp(dir=workspace.spill_directory))
        self.path: Path | None = None
        self._conditions: dict[str, str] = {}
        self.is_stopped = False

    def renew(self) -> None:
        """Downloads the file, unless the server says that it has not changed."""
        request = urllib.request.Request(self._url, headers={"User-Agent": "plait", **self._conditions})
        if self._login:
            request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(self._login.encode()).decode()}")
        try:
            with _opener().open(request, timeout=self.config.statement_timeout or self.config.connect_timeout) as reply:
                self._save(reply)
        except urllib.error.HTTPError as error:
            error.close()
            if error.code != http.client.NOT_MODIFIED or not self._conditions:
                answer = f"{error.code} {http.client.responses.get(error.code, '')}".strip()
                raise self._failure(errors.OperationalError, f"the server answers {answer}") from None
        except urllib.error.URLError as error:
            raise self.config.unconnected(self.shown, str(error.reason)) from None
        except (ConnectionError, TimeoutError, http.client.HTTPException, EOFError) as error:
            raise self._failure(errors.Outage, f"the download broke off ({type(error).__name__})") from None
        except (OSError, zlib.error, ValueError) as error:
            raise self._failure(errors.OperationalError, str(error)) from None

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _save(self, reply: http.client.HTTPResponse) -> None:
        path, partial = self.path or self._folder / self._name(reply.headers), self._folder / ".partial"
        is_packed = reply.headers.get("Content-Encoding") == "gzip" and not file_names.parse(path.name).compression
        with partial.open("wb") as copy:
            content = gzip.GzipFile(fileobj=reply) if is_packed else reply
            while chunk := content.read1(CHUNK_BYTES):
                if not copy.tell() and chunk.lstrip().lower().startswith((b"<!doctype html", b"<html")):
                    raise self._failure(errors.OperationalError, "it is a web page. Give the URL of the file itself")
                if self.is_stopped:
                    raise self.config.cancelled()
                if self._most_bytes is not None and copy.tell() + len(chunk) > max(self._most_bytes, CHUNK_BYTES):
                    raise self._failure(errors.OperationalError, "its copy needs more than the spill_limit")
                copy.write(chunk)
        if reply.length:
            raise http.client.IncompleteRead(b"")
        self.path, self._conditions = partial.replace(path), _conditions(reply.headers)

    def _name(self, headers: Message) -> str:
        """The name in the URL. If that tells no format, the server's name for the file or its media type may."""
        own, offered = (
            PurePosixPath(each).name for each in (unquote(urlsplit(self._url).path), headers.get_filename(""))
        )
        own = own if own.strip(".") else self.config.name
        if file_names.parse(own).format:
            return own
        if file_names.parse(offered).format:
            return own + offered.removeprefix(file_names.parse(offered).stem)
        extension = _EXTENSIONS.get(headers.get_content_type())
        return f"{own}.{extension}" if extension and not file_names.parse(own).extension else own

    def _failure(self, kind: type[errors.Error], reason: str) -> errors.Error:
        return self.config.error(kind, f'Source "{self.config.name}" cannot read {self.shown}: {reason}.')


def _opener() -> urllib.request.OpenerDirector:
    """Unlike the default opener, it follows no redirection to another protocol than HTTP."""
    opener, request = urllib.request.OpenerDirector(), urllib.request
    for handler in (
        *(request.ProxyHandler, request.HTTPHandler, request.HTTPSHandler, request.UnknownHandler),
        *(request.HTTPRedirectHandler, request.HTTPDefaultErrorHandler, request.HTTPErrorProcessor),
    ):
        opener.add_handler(handler())
    return opener


def _conditions(headers: Message) -> dict[str, str]:
    """The headers that ask for a file only if it has changed.

    A file's time, which many servers also put in its tag, would not show another change within the same second.
    """
    modified, now = (email.utils.parsedate_tz(headers.get(name, "")) for name in ("Last-Modified", "Date"))
    if modified and (not now or email.utils.mktime_tz(now) - email.utils.mktime_tz(modified) < 2):
        return {}
    if "ETag" in headers:
        return {"If-None-Match": headers["ETag"]}
    return {"If-Modified-Since": headers["Last-Modified"]} if modified else {}


class WebSession(FileSession):
    """The server is asked once in each query, so all of its reads see one version of the file.

    Each session has its own copy. So a table's place is only the file's name, and `files_at` supplies the folder.
    """

    def __init__(self, copy: Copy, workspace: Workspace) -> None:
        self._copy = copy
        super().__init__(replace(copy.config, url=str(copy.path), password=None), workspace)
        self._is_new = True

    def begin(self, snapshot: str | None = None) -> None:
        self._renew()

    def describe(self, names: Sequence[TableName]) -> list[Table]:
        self._renew()
        return super().describe(names)

    def tables(self) -> Discovered:
        with self._naming_the_url():
            places, left_out = super().tables()
        return Discovered({name: replace(it, path=Path(it.path.name)) for name, it in places.items()}, left_out)

    def files_at(self, place: Location) -> list[File]:
        return super().files_at(replace(place, path=discovery.path_of(self.config)))

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        with self._naming_the_url(), super().reading():
            yield

    def close(self) -> None:
        super().close()
        self._copy.remove()

    def _interrupt(self) -> None:
        self._copy.is_stopped = True
        super()._interrupt()

    def _renew(self) -> None:
        if not self._is_new:
            with self._time_limit():
                self._copy.renew()
        self._is_new = False

    @contextlib.contextmanager
    def _naming_the_url(self) -> Iterator[None]:
        try:
            yield
        except errors.Error as error:
            error.args = (str(error).replace(os.fspath(self._copy.path or ""), self._copy.shown),)
            raise
