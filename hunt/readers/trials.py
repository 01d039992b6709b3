"""Hands one input to Plait, as a user would, and judges what comes back."""

import contextlib
import re
import traceback
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import plait
from hunt.readers import samples
from hunt.readers.fence import Outside, fenced
from hunt.readers.inputs import QUERY_READERS, Input
from plait.catalog.costs import cost_file
from plait.sources.config import SourceConfig
from plait.tools import annotated, inspection

RESULT, UNREAD, REFUSED, FENCED, FAILED = KINDS = ("result", "unread", "refused", "fenced", "failed")
"""The outcomes. `unread` is an error in a query's syntax or while a file is read, and `refused` is any later error."""

_FILES = {"federation": "f.toml", "sources.xml": "f.xml", "annotation": "a.toml", "xspec": "a.xml"}
_SECRET = samples.PASSWORD.encode()
_AS_PASSWORD = re.compile(
    rb'(?:\bpassword"? = "|<PASSWORD>|(?:\burl"? = "|<URL>)[^"<]*(?:[?;]password=|://reader:(?=\w+@)))' + _SECRET
)


@dataclass(frozen=True)
class Outcome:
    kind: str
    fault: str = ""
    """Identifies the failure. It is the same for all inputs that fail in the same way."""
    message: str = ""


class Trials:
    def __init__(self, folder: Path, closing: contextlib.ExitStack) -> None:
        self._folder, self._closing = folder, closing
        self._connections: dict[str, plait.Connection] = {}

    def judge(self, given: Input) -> Outcome:
        is_read = False
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always", plait.Warning)
            try:
                with self._read(given) as con:
                    is_read = True
                    outcome = Outcome(RESULT, message=_asked(con, given))
            except Outside:
                outcome = Outcome(FENCED)
            except Exception as error:
                outcome = _of_error(error, given, is_read)
        said = "\n".join([outcome.message, *(str(each.message) for each in warned)])
        if outcome.kind == FAILED:
            return outcome
        if "a fault in Plait" in said:
            return Outcome(FAILED, "a warning about a fault in Plait", said)
        # Damage may move the password's text to a place where it is not a password, and may be shown.
        if samples.PASSWORD in said and len(_AS_PASSWORD.findall(given.data)) == given.data.count(_SECRET) > 0:
            return Outcome(FAILED, "a password is shown", said)
        return outcome

    @contextlib.contextmanager
    def _read(self, given: Input) -> Iterator[plait.Connection]:
        """A connection that has read the input, if that is a file.

        Most connections are reused, since opening one is slow.
        """
        if given.reader in QUERY_READERS:
            yield self._kept(given.reader, "linked.toml" if given.reader == "opm" else "resolved.toml")
        elif given.reader == "costs":
            key = cost_file.key_of(SourceConfig("shop", "sqlite:///shop.db", self._folder))
            cost_file.location().parent.mkdir(parents=True, exist_ok=True)
            cost_file.location().write_bytes(given.data.replace(b"KEY", key.encode()))
            try:
                (con := self._kept("costs", "resolved.toml")).refresh()
                yield con
            finally:
                cost_file.location().unlink()
        else:
            (file := self._folder / _FILES[given.reader]).write_bytes(given.data)
            if given.reader in ("federation", "sources.xml"):
                with plait.connect(file) as con:
                    yield con
                return
            with contextlib.suppress(plait.ProgrammingError):
                (con := self._kept("annotated", "resolved.toml")).detach("crm")
            con.attach("crm", f"sqlite:///{self._folder / 'crm.db'}", annotations=file)
            yield con

    def _kept(self, purpose: str, federation: str) -> plait.Connection:
        if purpose not in self._connections:
            self._connections[purpose] = self._closing.enter_context(plait.connect(self._folder / federation))
        return self._connections[purpose]


@contextlib.contextmanager
def opened(folder: Path) -> Iterator[Trials]:
    """Writes the sample federation into `folder`, which must be empty."""
    samples.write_federation(folder)
    with fenced(folder), contextlib.ExitStack() as closing:
        yield Trials(folder, closing)


def _asked(con: plait.Connection, given: Input) -> str:
    """The answer, as a text in which to look for the password."""
    if given.query == samples.CHECK:
        return repr([con._use(inspection.check, True), con._use(annotated.check, None)])
    query = given.data.decode(errors="surrogatepass") if given.reader in QUERY_READERS else given.query
    return repr(con.execute(query or "SHOW TABLES").fetchall())


def _of_error(error: Exception, given: Input, is_read: bool) -> Outcome:
    # A damaged file of costs must cause no error at all, not even one of Plait's own.
    if isinstance(error, plait.Error) and not isinstance(error, plait.InternalError) and given.reader != "costs":
        is_past_reader = is_read and not str(error).startswith("Syntax error")
        return Outcome(REFUSED if is_past_reader else UNREAD, message=str(error))
    frames = [each for each in traceback.extract_tb(error.__traceback__) if "/plait/" in each.filename]
    place = f" in {frames[-1].name} ({frames[-1].filename.rpartition('/plait/')[2]})" if frames else ""
    return Outcome(FAILED, f"{type(error).__name__}{place}", str(error))
