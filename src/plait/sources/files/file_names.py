"""What the name of a file says about its content."""

import re
from typing import NamedTuple

_FORMATS = {
    **dict.fromkeys(("csv", "tsv"), "CSV"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "JSON"),
    "parquet": "Parquet",
    **dict.fromkeys(("xlsx", "xlsm", "xls", "xlsb", "ods"), "Excel"),
}
_COMPRESSIONS = {"gz": "gzip", "zst": "zstd", "bz2": "bz2"}
_NAME = re.compile(
    rf"(?P<stem>.+?)(?:\.(?P<extension>[a-z0-9]+))??(?:\.(?P<compression>{'|'.join(_COMPRESSIONS)}))?", re.I | re.DOTALL
)
_WITHOUT_ROWS = re.compile(
    r"(?:read_?me|licen[cs]e|copying|(?:md5|sha\d*)sums?)(?:\.txt)?|notice|authors|change(?:s|log)|success|makefile"
    r"|read_?me[-_. ].*\.txt|thumbs\.db"
    r"|.+\.(?:crc|md5|sha\d*|sig"  # Checksums.
    r"|png|jpe?g|gif|svg|webp|bmp|tiff?|ico|heic|mp[34]|mov|wav"  # Pictures, films and sound.
    r"|md|rst|pdf|docx?|odt|rtf|pptx?|html?"  # Documents.
    r"|py|ipynb|r|sh|bat|ps1|sql|js|css|ya?ml|toml|ini|cfg|conf|avsc|xsd|lnk)",  # Programs, settings and schemas.
    re.I | re.DOTALL,
)
_ADVICE = {
    "numbers": "Save it as an .xlsx workbook.",
    **dict.fromkeys(("zip", "tar", "tgz", "7z", "rar", "xz", "lzma", "lz4", "lzo", "br"), "Unpack it."),
    **dict.fromkeys(("orc", "avro", "arrow", "feather", "lance", "xml"), "Convert it to Parquet."),
    **dict.fromkeys(("db", "sqlite", "sqlite3"), "If it is a database, give it a source of its own: sqlite:///{}."),
    **dict.fromkeys(("duckdb", "ddb"), "If it is a database, give it a source of its own: duckdb:///{}."),
}
"""For the extensions of files that are known to be no text table."""


class Name(NamedTuple):
    stem: str
    extension: str
    """In lower case, and without that of the compression."""
    compression: str | None

    @property
    def format(self) -> str | None:
        """None unless the extension names a format that Plait reads."""
        format_ = _FORMATS.get(self.extension)
        return None if self.compression and format_ == "Excel" else format_

    def advice(self, path: object) -> str | None:
        """What to do with a file without a `format`. None if it may be CSV."""
        return "Unpack it." if self.extension in _FORMATS else _ADVICE.get(self.extension, "").format(path) or None


def parse(name: str) -> Name:
    if (parts := _NAME.fullmatch(name)) is None:
        return Name("", "", None)
    return Name(
        parts["stem"], (parts["extension"] or "").lower(), _COMPRESSIONS.get((parts["compression"] or "").lower())
    )


def holds_no_rows(name: str) -> bool:
    """Whether a file without a format is plainly no part of a table, as a README or a picture is."""
    return _WITHOUT_ROWS.fullmatch(name) is not None
