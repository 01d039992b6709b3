"""Chooses a workbook's reader by its content, since a workbook often has the extension of another format."""

import contextlib
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, Protocol

from plait import errors
from plait.sources.files.workbooks.cells import BadWorkbook, Sheet
from plait.sources.files.workbooks.ods import Ods
from plait.sources.files.workbooks.xlsx import Xlsx

_ZIP, _COMPOUND_FILE = b"PK", b"\xd0\xcf"


class Workbook(Protocol):
    def names(self) -> list[str]:
        """The names of the worksheets that are visible and not empty."""

    def sheet(self, name: str, check: Callable[[], None]) -> Sheet:
        """Has no cells if it does not exist. `check` is called now and then, and may stop the reading by raising."""


@contextlib.contextmanager
def workbook(stored: IO[bytes]) -> Iterator[Workbook]:
    """Whatever goes wrong while the workbook is read becomes a `BadWorkbook`."""
    try:
        yield _reader(stored)
    except (errors.Error, BadWorkbook, ModuleNotFoundError, MemoryError):
        raise
    except Exception as error:
        raise BadWorkbook(f"it is damaged, has a password or is no workbook ({error}).") from None


def _reader(stored: IO[bytes]) -> Workbook:
    start = stored.read(len(_ZIP))
    if start not in (_ZIP, _COMPOUND_FILE):
        advice = "If it is CSV, end its name in .csv. Otherwise open it in a spreadsheet program, and save it as .xlsx."
        raise BadWorkbook(f"it is no workbook, whatever its name says. {advice}" if start else "it is empty.")
    archive = zipfile.ZipFile(stored) if start == _ZIP else None
    if archive and "META-INF/manifest.xml" in archive.namelist():
        return Ods(archive)
    if archive and "xl/workbook.bin" not in archive.namelist():
        return Xlsx(archive)
    from plait.sources.files.workbooks.binary import Binary

    return Binary(stored, archive)
