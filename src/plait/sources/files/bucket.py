"""S3-compatible storage as a file system for DuckDB. Arrow fetches the ranges that DuckDB asks for.

If a connection ends within the headers of a reply, Arrow reports success: a listing then ends early, an object has no
bytes, and a range leaves its buffer as it was. So such answers are asked for a second time.
"""

import contextlib
import datetime
import io
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import fsspec
import pyarrow as pa
from pyarrow import fs

from plait import errors, forking
from plait.sources.config import SourceConfig
from plait.sources.files.credentials import Login

SCHEME = "s3://"
_FULL_PAGE = 999
"""A page of a listing has 1,000 keys, and Arrow leaves out that of the folder itself."""
_MARKS = (b"\xa5" * 8, b"\x5a" * 8)
"""Put at a buffer's end to detect a read that did not fill it. Data may end in one of the marks, but not in both."""
_REQUESTS = forking.Gate()
"""Arrow holds a lock of the whole process during each request."""

_Answer = TypeVar("_Answer")


class Version(NamedTuple):
    size: int
    modified: int


class Bucket(fsspec.AbstractFileSystem):  # type: ignore[misc]
    """What DuckDB asks of a file system. It loses the class of an exception, so the last one is kept here."""

    protocol, cachable = "s3", False

    def __init__(self, config: SourceConfig, login: Login) -> None:
        super().__init__()
        self._config = config
        self._failure: errors.Error | None = None
        self.opened: set[str] = set()
        self._logins = {"": login}
        """By the start of the paths that each is for."""
        self._clients: dict[Login, fs.S3FileSystem] = {}

    def log_in(self, login: Login, prefix: str) -> None:
        """Sets the login for the paths under a prefix, and for those with no other. A catalog has one per table."""
        self._logins |= {"": login, prefix: login}
        self._clients = {each: client for each, client in self._clients.items() if each in self._logins.values()}

    def take_failure(self) -> errors.Error | None:
        failure, self._failure = self._failure, None
        return failure

    def _arrow(self, path: object) -> fs.S3FileSystem:
        login = self._logins[max(filter(str(path).startswith, self._logins), key=len)]
        if login not in self._clients:
            self._clients[login] = _file_system(self._config, login)
        return self._clients[login]

    def objects(self, root: Path) -> dict[str, Version]:
        """The version of each object at or under `root`, by its bucket and key."""
        with self.asking():
            if len(root.parts) > 1 and (single := self._info(str(root))).is_file:
                return {str(root): _version(single)}
            return {each.path: _version(each) for each in self._listing(root, recursive=True) if each.is_file}

    def names(self, prefix: Path, *, may_be_denied: bool = True) -> set[str]:
        """The names directly under a prefix. If the access key may not list it, there are none."""
        with self.asking():
            try:
                return {each.base_name for each in self._listing(prefix, recursive=False)}
            except OSError as error:
                if not may_be_denied or "ACCESS_DENIED" not in str(error):
                    raise
                return set()

    def has(self, path: str) -> bool:
        with self.asking():
            return bool(self._info(path).is_file)

    def content(self, path: str, offset: int = 0, size: int | None = None) -> bytes:
        with self._open(path) as stored:
            rest = max(stored.seek(0, io.SEEK_END) - stored.seek(offset), 0)
            return stored.read(rest if size is None else min(size, rest)) or b""

    def _info(self, path: str) -> fs.FileInfo:
        return _again_if_empty(self._arrow(path).get_file_info, path, lambda each: each.size)

    def _listing(self, prefix: Path, *, recursive: bool) -> list[fs.FileInfo]:
        selector = fs.FileSelector(str(prefix), allow_not_found=True, recursive=recursive)
        ask = self._arrow(f"{prefix}/").get_file_info
        listed: list[fs.FileInfo] = ask(selector)
        return listed if 0 < len(listed) < _FULL_PAGE else max(ask(selector), listed, key=len)

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path.removeprefix(SCHEME)

    def glob(self, path: str, *_: object, **__: object) -> list[str]:
        """Plait gives DuckDB exact names with their wildcards escaped in brackets, so this only removes the escapes."""
        return [re.sub(r"\[([*?\[])\]", r"\1", self._strip_protocol(path))]

    def info(self, path: str, **_: object) -> dict[str, Any]:
        with self.asking():
            found = self._info(self._strip_protocol(path))
        if not found.is_file:
            raise FileNotFoundError(2, "No such object", path)
        return {"name": found.path, "size": found.size, "type": "file", "mtime": found.mtime}

    def modified(self, path: str) -> datetime.datetime:
        moment: datetime.datetime = self.info(path)["mtime"]
        return moment

    def _open(self, path: str, *_: object, **__: object) -> "_Object":
        self.opened.add(path)
        with self.asking():
            return _Object(_again_if_empty(self._arrow(path).open_input_file, path, lambda each: each.size()), self)

    @contextlib.contextmanager
    def asking(self) -> Iterator[None]:
        try:
            if _REQUESTS.was_cut:
                raise OSError(f"this process was forked in the middle of a request. {forking.ADVICE}")
            with _REQUESTS.calling():
                yield
        except errors.Error as error:
            self._failure = error
            raise
        except (OSError, pa.ArrowException) as error:
            is_lost = isinstance(error, ConnectionError) or "NETWORK_CONNECTION" in str(error)
            kind = errors.Outage if is_lost else errors.OperationalError
            reason = str(error).rstrip(".")
            for secret in (each for login in self._logins.values() for each in (login.secret, login.token) if each):
                reason = replace(self._config, password=secret).error(kind, reason).args[0]
            self._failure = self._config.error(kind, f'Source "{self._config.name}" failed: {reason}.')
            raise self._failure from None


def _version(found: fs.FileInfo) -> Version:
    return Version(found.size, found.mtime_ns)


def _again_if_empty(ask: Callable[[str], _Answer], path: str, size: Callable[[_Answer], int | None]) -> _Answer:
    return ask(path) if size(answer := ask(path)) == 0 else answer


class _Object(io.RawIOBase):
    """An open object. DuckDB's threads share it, and each seeks and then reads with no lock around the two."""

    def __init__(self, stored: pa.NativeFile, bucket: Bucket) -> None:
        self._stored, self._bucket = stored, bucket
        self._position = 0
        self._sought: dict[int, int] = {}
        """Where the next read of a thread begins, if it has been seeking since its last."""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        thread = threading.get_ident()
        position: int = offset + (0, self._sought.get(thread, self._position), self._stored.size())[whence]
        self._position = self._sought[thread] = position
        return position

    def readinto(self, buffer: Any) -> int:
        start = self._sought.pop(threading.get_ident(), self._position)
        if wanted := memoryview(buffer)[: max(self._stored.size() - start, 0)]:
            with self._bucket.asking():
                self._fill(wanted, start)
        self._position = start + len(wanted)
        return len(wanted)

    def _fill(self, buffer: memoryview, start: int) -> None:
        for mark in (each[: len(buffer)] for each in _MARKS):
            buffer[-len(mark) :] = mark
            count = self._stored.get_stream(start, len(buffer)).readinto(buffer)
            if count == len(buffer) and buffer[-len(mark) :] != mark:
                return
        raise ConnectionError(f"the {len(buffer):,} bytes that were asked for did not arrive")


def _file_system(config: SourceConfig, login: Login) -> fs.S3FileSystem:
    """Whatever is not passed here, Amazon's library looks for in the environment and on the network."""
    if not login.region:
        raise config.wrong_url("must give the region of its files in S3, as in ?region=eu-north-1.")
    keys = {"access_key": login.key, "secret_key": login.secret, "session_token": login.token or None}
    forking.skip_shutdown_in_children(fs.ensure_s3_finalized)
    return fs.S3FileSystem(
        **(keys if login.key else {"anonymous": True}),
        region=login.region,
        endpoint_override=login.endpoint or None,
        connect_timeout=config.connect_timeout,
        request_timeout=config.statement_timeout or config.connect_timeout,
        retry_strategy=fs.AwsDefaultS3RetryStrategy(max_attempts=2),
    )
