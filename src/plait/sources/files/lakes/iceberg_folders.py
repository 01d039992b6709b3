"""Finds the current metadata file in the folder of an Iceberg table.

Only a catalog knows for certain. Without one, the highest number counts, unless another file casts doubt on it.
"""

import collections
import gzip
import json
import re
from collections.abc import Callable, Collection

from plait.sources.files.lakes.snapshots import Unreadable
from plait.sources.files.lakes.store import Store

Origin = tuple[str | None, int]
"""The ID of the table that a metadata file describes, and when the file was written."""

_METADATA = re.compile(r"(?P<stem>(?:(?P<v>v)?(?P<number>\d+)(?:-.+?)?|.+?))(?:\.gz)?\.metadata\.json(?:\.gz)?")
_UNNUMBERED = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_HINT = "version-hint.text"
_ADVICE = "Name the current metadata file in the url, or read the table through its catalog"


def metadata_text(store: Store, address: str) -> bytes:
    content = store.read(address)
    return gzip.decompress(content) if address.endswith((".gz", ".gz.metadata.json")) else content


def origin_of(store: Store, address: str) -> Origin:
    metadata = json.loads(metadata_text(store, address))
    return metadata.get("table-uuid"), metadata.get("last-updated-ms", 0)


def current_metadata(store: Store, folder: str, origin: Callable[[str], Origin], names: Collection[str]) -> str:
    """The name of the current one among the `names` in a table's `metadata` folder."""
    files = [match for name in sorted(names) if not name.startswith(".") and (match := _METADATA.fullmatch(name))]
    if not files:
        raise Unreadable(f"{folder} has no metadata file")
    numbers = {each[0]: -1 if _UNNUMBERED.fullmatch(each["stem"]) else int(each["number"] or -1) for each in files}
    highest = [name for name, number in numbers.items() if number == max(numbers.values())]
    if _HINT in names:
        hint = store.read(f"{folder}/{_HINT}").decode().strip()
        hinted = [each for each in files if hint in (each[0], each["stem"], str(numbers[each[0]]))]
        # A file named like v2 is committed by its creation, and the hint is updated only afterwards.
        if len(hinted) == 1 and hinted[0][0] not in highest and not hinted[0]["v"]:
            raise Unreadable(f"{_HINT} names {hinted[0][0]}, but there is also {highest[0]}. {_ADVICE}")
        highest = [each[0] for each in hinted if each[0] in highest] or highest
    chosen, *tied = highest
    if tied:
        raise Unreadable(f"both {chosen} and {tied[0]} may be its current metadata. {_ADVICE}")

    # The numbers start again in a table that is dropped and made again, or that is moved to another kind of catalog.
    counts, has_v = collections.Counter(numbers.values()), {each[0]: bool(each["v"]) for each in files}
    styles = ([name for name in numbers if has_v[name] is style] for style in (True, False))
    ends = [end(style, key=numbers.__getitem__) for style in styles if style for end in (min, max)]
    rivals = sorted({*ends, *(name for name, number in numbers.items() if counts[number] > 1)} - {chosen})
    (table, updated), *others = store.each(lambda name: origin(f"{folder}/{name}"), [chosen, *rivals])
    for name, (other_table, other_updated) in zip(rivals, others, strict=True):
        # A commit that lost a race may be the later file, but it is in the same series as the winner.
        is_apart = other_table != table or has_v[name] != has_v[chosen] or numbers[name] < 0
        if is_apart and other_updated > updated:
            raise Unreadable(f"both {chosen} and {name} may be its current metadata. {_ADVICE}")
    return chosen
