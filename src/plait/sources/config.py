"""A source's entry in the federation, with its variables filled in."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

from plait import errors
from plait.sources import jdbc

_Error = TypeVar("_Error", bound=errors.Error)

# The second form reads a password in which `/`, `?` or `#` was not escaped, so that no part of it passes for a host.
_AFTER_LOGIN = r"(?P<hosts>[^/?@]*)(?:/(?P<database>[^?@]*))?(?:\?(?P<options>.*))?"
_SERVER_URLS = (
    re.compile(r"[^:]+://(?:(?P<user>[^:/?]*)(?::(?P<password>[^/?]*))?@)?" + _AFTER_LOGIN, re.DOTALL),
    re.compile(r"[^:]+://(?P<user>[^:/?]*):(?P<password>.*)@" + _AFTER_LOGIN, re.DOTALL),
)
_HOST = re.compile(r"(?:\[(?P<bracketed>[^\]]*)\]|(?P<plain>[^:]*))(?::(?P<port>[0-9]{1,5}))?")
_SECRET_OPTION = re.compile(r"(?:password|pwd|secret|token)=([^&]*)", re.IGNORECASE)
_KEPT_OUT_OF_FILES = re.compile(
    r"(?i)(password|passwd|pwd|secret|token|signature|sig|credential|(?:api|access|secret)_?key|odbc_connect)=([^&]+)"
)


@dataclass(frozen=True)
class Address:
    """The parts of a server's URL, unescaped. A part that the URL leaves out is empty."""

    hosts: tuple[tuple[str, str], ...]
    """Each host with its port."""
    user: str
    database: str
    password: str = field(repr=False)
    options: Mapping[str, str] = field(repr=False)

    @property
    def place(self) -> str:
        return ", ".join(":".join(filter(None, host)) for host in self.hosts)


@dataclass(frozen=True)
class CsvOptions:
    """None leaves the choice to detection."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    date_format: str | None = None
    null: str | None = None
    header: bool | None = None
    ignore_rows: tuple[str, ...] | None = None
    quote: str | None = None
    """Empty if no field is quoted."""
    null_padding: bool | None = None
    range: str | None = None
    """The cells of a sheet that hold its table, such as `B4:F20`."""


@dataclass(frozen=True)
class SourceConfig:
    name: str
    url: str = field(repr=False)
    folder: Path = Path()
    """The folder from which relative paths start."""
    password: str | None = field(default=None, repr=False)
    schemas: tuple[str, ...] = ()
    """The only schemas that are listed or read, as the user wrote them. Empty if all may be."""
    native: bool = False
    """Whether queries may hand the source text in its own language."""
    max_connections: int = 4
    connect_timeout: float = 10
    statement_timeout: float | None = None
    lock_timeout: float | None = 30
    idle_timeout: float | None = 600
    forbid: frozenset[str] = frozenset()
    max_scan_rows: int | None = None
    cost: Mapping[str, float] = field(default_factory=dict)
    """Declared fields of `Costs`."""
    types: Mapping[str, str] = field(default_factory=dict)
    """From `table.column` or `schema.table.column`, as the user wrote it, to a type as DuckDB prints it."""
    csv: CsvOptions = CsvOptions()
    table_csv: Mapping[str, CsvOptions] = field(default_factory=dict)
    """The options of single tables, by name. Those that they leave unset come from `csv`."""

    def __post_init__(self) -> None:
        if jdbc.is_jdbc(self.url):
            try:
                url, password = jdbc.translated(self.url)
            except jdbc.Untranslatable as error:
                raise errors.ProgrammingError(f'The URL of source "{self.name}" {error}', self.name) from None
            object.__setattr__(self, "url", url)
            object.__setattr__(self, "password", password if self.password is None else self.password)

    def address(self) -> Address:
        address = self._parsed_address()
        if address is None:
            raise self.wrong_url()
        return address

    def error(self, kind: type[_Error], message: str) -> _Error:
        """An error of this source. `message` may quote a driver: it is put on one line and loses any password."""
        for secret in self._secrets():
            # Only whole words: hiding a short password inside other words would show what it is.
            message = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", "***", message)
        return kind(" ".join(message.split()), self.name)

    def wrong_url(
        self, how: str = "is not of the form kind://user:password@host:port/database."
    ) -> errors.ProgrammingError:
        return self.error(errors.ProgrammingError, f'The URL of source "{self.name}" {how}')

    def unknown_option(self, option: str, known: Iterable[str], otherwise: str = "") -> errors.ProgrammingError:
        """`otherwise` is the advice if no known option is near."""
        return self.wrong_url(f'has the unknown option "{option}".{errors.suggestion(option, known) or otherwise}')

    def unconnected(self, place: str, why: str, hint: str = "") -> errors.OperationalError:
        message = f'Cannot connect to source "{self.name}"{place and f" at {place}"}: {why.rstrip(".")}.{hint}'
        return self.error(errors.OperationalError, message)

    def lost(self, why: str = "") -> errors.Outage:
        reason = why and f": {why.rstrip('.')}"
        return self.error(errors.Outage, f'The connection to source "{self.name}" was lost{reason}.')

    def cancelled(self) -> errors.OperationalError:
        return self.error(errors.OperationalError, f"The statement on {self.name} was cancelled.")

    def changed(self, how: str) -> errors.SchemaChanged:
        """The error for a table that is no longer as it was described."""
        message = f'Source "{self.name}" has changed: {how}. Call refresh() to read it anew.'
        return self.error(errors.SchemaChanged, message)

    def lacks(self, extra: str) -> errors.ProgrammingError:
        """The error for an optional dependency that is not installed."""
        return self.error(errors.ProgrammingError, f'Source "{self.name}" needs {errors.extra(extra)}')

    def secret_spans(self) -> list[tuple[int, int, str]]:
        """Where the URL has a password or the like, in order, and what each is."""
        spans = [(*it.span(2), it[1].lower()) for it in _KEPT_OUT_OF_FILES.finditer(self.url)]
        logins = [url for form in _SERVER_URLS if (url := form.fullmatch(self.url)) and url["password"]]
        if logins and ((address := self._parsed_address()) is None or address.password):
            spans.append((*logins[0].span("password"), "password"))
        elif login := re.match(r"(?i)https?://([^/@]+)@|[^:]+://[^:/]*:([^/]+)@", self.url):
            spans.append((*login.span(login.lastindex or 0), "token" if login[1] else "password"))
        return sorted(spans)

    def _secrets(self) -> list[str]:
        """The passwords, longest first. Another package's driver may quote a URL as written, so both forms count."""
        written = [url["password"] or "" for form in _SERVER_URLS if (url := form.fullmatch(self.url))]
        written += _SECRET_OPTION.findall(self.url)
        return sorted({self.password or "", *written, *map(unquote, written)} - {""}, key=len, reverse=True)

    def _parsed_address(self) -> Address | None:
        for form in _SERVER_URLS:
            if (url := form.fullmatch(self.url)) is None:
                continue
            hosts = [host for text in url["hosts"].split(",") if (host := _HOST.fullmatch(text))]
            if len(hosts) <= url["hosts"].count(",") or any(int(host["port"] or 0) > 65535 for host in hosts):
                continue
            pairs = (option.partition("=") for option in (url["options"] or "").split("&") if option)
            options = {unquote(key): unquote(value) for key, _, value in pairs}
            if any("@" in key for key in options):
                continue
            in_url = options.pop("password", "") or unquote(url["password"] or "")
            return Address(
                hosts=tuple((unquote(host["bracketed"] or host["plain"] or ""), host["port"] or "") for host in hosts),
                user=options.pop("user", "") or unquote(url["user"] or ""),
                database=unquote(url["database"] or ""),
                password=in_url if self.password is None else self.password,
                options=options,
            )
        return None
