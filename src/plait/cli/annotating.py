"""`plait annotate` without a source: writes a draft for each source that has none, and makes the federation use it."""

import contextlib
import os
import re
import shlex
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

import plait
from plait import errors
from plait.algebra.tables import fold
from plait.catalog.annotations import read_annotation
from plait.catalog.documents import file_bytes
from plait.catalog.federation import SourceEntry, read_federation
from plait.cli import export
from plait.cli.arguments import DEFAULT_FILE
from plait.cli.terminal import visible_lines
from plait.tools import annotated
from plait.tools.annotating import federation_text
from plait.tools.annotating.drafting import Draft
from plait.tools.annotating.first_query import first_query
from plait.tools.annotating.outlines import Outline
from plait.wording import counted


def annotate_all(connection: plait.Connection, given: Namespace) -> int:
    file, is_new = _federation_file(given)
    declared = {} if is_new else {fold(each.name): each for each in read_federation(file).sources}
    text = original = "" if is_new else file_bytes(file, "federation file").decode()
    variables: dict[str, str] = {}
    for name, url in given.sources.items():
        if (entry := declared.get(fold(name))) is None:
            url, needed = federation_text.without_secrets(name, url, {*variables, *re.findall(r"\$\{(\w+)", text)})
            text = federation_text.with_source(text, name, federation_text.rebased(url, file.parent))
            variables |= {variable: f"the {what} of {name}" for variable, what in needed.items()}
        elif entry.annotation_file is not None:
            connection.detach(name)
            connection.attach(name, url, annotations=entry.annotation_file)
    patterns = {name: each.pattern for name, each in declared.items() if each.pattern}
    drafts, remarks = connection._use(annotated.draft_all, patterns)
    files: dict[Path, Draft] = {}
    for source, draft in drafts.items():
        name = _entry_name(source, declared)
        path = next(it for it in _paths(given.output or file.parent, name, file, files) if not os.path.lexists(it))
        relative = Path(os.path.relpath(path.resolve(), file.parent.resolve())).as_posix()
        text, files[path] = federation_text.with_annotations(text, name, relative), draft
    if not files:
        print(
            visible_lines("\n".join([*remarks, "There is nothing to draft. To see a new draft: plait annotate SOURCE"]))
        )
        return 0
    _write(files, file, text, None if is_new else original)
    lines = [line for path, draft in files.items() for line in _summary(path, draft.outlines)]
    lines.append(f"Wrote {file}." if is_new else f"Added {'it' if len(files) == 1 else 'them'} to {file}.")
    lines += (
        f"It holds no secrets: set the environment variable {name} to {what}." for name, what in variables.items()
    )
    flag = "" if file == Path(DEFAULT_FILE) else f" -f {shlex.quote(str(file))}"
    question = first_query([each for draft in drafts.values() for each in draft.outlines])
    question = shlex.quote(question) if re.search(r'["$`\\!]', question) else f'"{question}"'
    lines += [*remarks, "", "Read the drafts, and go on with:", f"  plait check{flag}", f"  plait concepts{flag}"]
    print(visible_lines("\n".join([*lines, f"  plait query{flag} {question}"])))
    return 0


def _federation_file(given: Namespace) -> tuple[Path, bool]:
    """The file to write, and whether it is new."""
    if "cluster" in given.settings:
        raise errors.ProgrammingError("Drafts go into the federation file, so run this without --cluster.")
    if given.federation is not None or os.path.lexists(DEFAULT_FILE):
        file = Path(given.federation or DEFAULT_FILE).expanduser()
        if file.suffix.lower() == ".xml":
            raise errors.ProgrammingError(f"Plait does not change {file}. Print a draft with: plait annotate SOURCE")
        return file, False
    if os.path.lexists(file := Path(given.output or "", DEFAULT_FILE)):
        raise errors.ProgrammingError(f"{file} exists already. To add the sources to it, name it with -f.")
    return file, True


def _entry_name(source: str, declared: Mapping[str, SourceEntry]) -> str:
    entry = declared.get(fold(source))
    return source if entry is None else entry.pattern or entry.name


def _paths(folder: Path, source: str, file: Path, others: Mapping[Path, Draft]) -> Iterator[Path]:
    stem = re.sub(r"[^\w -]+", "", source).strip() or "source"
    taken = {each.name.casefold() for each in (file, Path(DEFAULT_FILE), *others)}
    names = (f"{stem}.toml" if number == 1 else f"{stem}-{number}.toml" for number in count(1))
    return (folder / name for name in names if name.casefold() not in taken)


def _write(drafts: Mapping[Path, Draft], file: Path, text: str, original: str | None) -> None:
    """Writes all or nothing. `original` is the text of the federation file, if there is one."""
    with contextlib.ExitStack() as undo:

        def create(path: Path, content: str) -> None:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as opened:
                undo.callback(path.unlink)
                opened.write(content.encode())

        for path, draft in drafts.items():
            create(path, draft.text)
            read_annotation(path)
        if original is None:
            create(file, text)
        elif file_bytes(file, "federation file") != original.encode():
            raise errors.OperationalError(f"{file} was changed while Plait was drafting. Run the command again.")
        else:
            with export.replacing(file) as opened:
                opened.write(text.encode())
        undo.pop_all()


def _summary(path: Path, outlines: Sequence[Outline]) -> Iterator[str]:
    proposals = [(each, it) for each in outlines for it in each.references if it.evidence]
    secrets = sum(each.is_secret(column) for each in outlines for column in each.columns)
    numbers = (
        (len(outlines), "concept", ""),
        (sum(it.is_sure for _, it in proposals), "proposed reference", ""),
        (secrets, "secret column", " commented out"),
    )
    yield f"Wrote {path}: {', '.join(counted(number, noun) + rest for number, noun, rest in numbers if number)}."
    for outline, reference in proposals:
        step = f"{'.'.join(outline.path)}.{', '.join(reference.columns)} -> {reference.target}"
        if not reference.is_sure:
            yield f"  Doubtful, so commented out: {step}"
        elif reference.target.source != outline.source:
            yield f"  {step}"
    yield from (f"  {'.'.join(it.path)} has the same objects as {it.same_as}" for it in outlines if it.same_as)
