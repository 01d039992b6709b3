"""Reads XML into elements that know their line. No entity is declared, so none is loaded or expanded."""

from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from plait import errors
from plait.catalog.documents import MOST_LEVELS, file_bytes, too_deep


@dataclass
class Element:
    """Tags are compared without regard to case or prefix."""

    tag: str
    place: str
    children: list["Element"] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)

    @property
    def content(self) -> str:
        return "".join(self.pieces).strip()

    def all(self, tag: str) -> list["Element"]:
        return [child for child in self.children if child.tag.lower() == tag.lower()]

    def text(self, tag: str) -> str:
        """Empty where there is no such child."""
        found = list(dict.fromkeys(filter(None, (child.content for child in self.all(tag)))))
        if len(found) > 1:
            raise errors.ProgrammingError(f"{self.place} has more than one <{tag}>. Remove all but one.")
        return found[0] if found else ""

    def required(self, tag: str) -> str:
        if not (text := self.text(tag)):
            raise errors.ProgrammingError(f"{self.place} has no <{tag}>. Add one.")
        return text


def read_xml(file: Path, what: str, root: str) -> Element:
    parser, open_ = expat.ParserCreate(), [Element("", "")]

    def start(name: str, _: object) -> None:
        if len(open_) > MOST_LEVELS:
            raise too_deep(file, what)
        tag = name.rpartition(":")[2]
        open_.append(Element(tag, f"<{tag}> on line {parser.CurrentLineNumber} of {file}"))
        open_[-2].children.append(open_[-1])

    def characters(text: str) -> None:
        open_[-1].pieces.append(text)

    def refuse(name: str, *_: object) -> None:
        raise errors.ProgrammingError(
            f'Line {parser.CurrentLineNumber} of {file} has the entity "{name}", which Plait does not load. '
            "Write its text in its place."
        )

    parser.buffer_text = True
    parser.StartElementHandler, parser.CharacterDataHandler = start, characters
    parser.EndElementHandler = lambda _: open_.pop()
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    try:
        parser.Parse(file_bytes(file, what), True)
    except expat.ExpatError as error:
        hint = ' Write "&" as "&amp;", and save the file in the encoding that it declares.' * ("token" in str(error))
        raise errors.ProgrammingError(f"The {what} {file} is not valid XML: {error}.{hint}") from None
    except (ValueError, LookupError):
        raise errors.ProgrammingError(f"The {what} {file} declares an unknown encoding. Save it as UTF-8.") from None
    (found,) = open_[0].children
    if found.tag.lower() != root.lower():
        raise errors.ProgrammingError(f"The {what} {file} must have <{root}> as its root, not <{found.tag}>.")
    return found
