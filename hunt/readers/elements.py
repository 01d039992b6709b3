"""Damages an XML document by its elements, attributes, entities and encoding."""

import copy
from collections.abc import Sequence
from random import Random
from xml.etree import ElementTree

from hunt.readers.texts import ODD_TEXTS, Tokens, many

_LAUGHS = "".join(f'<!ENTITY e{level} "{f"&e{level + 1};" * 10}">' for level in range(9)) + '<!ENTITY e9 "ha">'
# These prologs name only files in the scratch folder.
_PROLOGS = (
    f"<!DOCTYPE x [{_LAUGHS}]>",
    '<!DOCTYPE x [<!ENTITY e0 SYSTEM "shop.toml">]>',
    '<!DOCTYPE x [<!ENTITY % p SYSTEM "shop.toml"> %p;]>',
    '<!DOCTYPE x SYSTEM "shop.toml">',
    '<!DOCTYPE x [<!ATTLIST TABLE a CDATA "b"><!ELEMENT x ANY><!NOTATION n SYSTEM "n">]>',
    f"<!DOCTYPE x [<!ELEMENT x {'(' * 3000}a{')' * 3000}>]>",
    "<?style sheet?><!-- a comment -->",
)
_MARKUP = ("&e0;", "&amp;", "&#0;", "&#10;", "&#xD800;", "&#x10FFFF;", "&#x85;", "<![CDATA[<]]>", "<!-- -->", "<b/>")
_ENCODINGS = ("utf-8", "utf-16", "utf-16-be", "utf-32", "iso-8859-1", "cp1252", "ascii", "shift_jis", "cp037", "utf-7")
_NO_ENCODINGS = ("klingon", "hex", "idna", "punycode", "undefined", "unicode_escape", "")


class Elements:
    def __init__(self, valid: Sequence[str]) -> None:
        self._elements = [each for text in valid for each in ElementTree.fromstring(text).iter()]
        self._tokens = Tokens([each.text for each in self._elements if each.text and not len(each)])

    def damaged(self, text: str, random: Random) -> bytes:
        root = ElementTree.fromstring(text)
        for _ in range(random.choice((1, 1, 2))):
            if pairs := [(parent, child) for parent in root.iter() for child in parent]:
                self._damage(*random.choice(pairs), random)
        text = ElementTree.tostring(root, "unicode")
        if random.random() < 0.15:
            depth = many(random) * 10
            at = random.choice([place + 1 for place, sign in enumerate(text) if sign == ">"])
            text = text[:at] + random.choice((*_MARKUP, "<a>" * depth + "</a>" * depth)) + text[at:]
        if random.random() < 0.1:
            text = random.choice(_PROLOGS) + text
        if random.random() < 0.85:
            return text.encode(errors="surrogatepass")
        encoding = random.choice(_ENCODINGS)
        declared = random.choice((encoding, encoding, random.choice(_ENCODINGS), random.choice(_NO_ENCODINGS)))
        return f'<?xml version="1.0" encoding="{declared}"?>{text}'.encode(encoding, "xmlcharrefreplace")

    def _damage(self, parent: ElementTree.Element, element: ElementTree.Element, random: Random) -> None:
        other = copy.deepcopy(random.choice(self._elements))
        match random.choices(range(8), (5, 3, 3, 2, 1, 2, 2, 1))[0]:
            case 0:
                element.text = self._tokens.damaged(element.text or "", random)
            case 1:
                element.text = random.choice(ODD_TEXTS)
            case 2:
                element.text = random.choice([it.text for it in self._elements if it.tag == element.tag] or [""])
            case 3:
                parent.remove(element)
            case 4:
                parent.extend([element] * (many(random) - 1))
            case 5:
                parent.append(other)
            case 6:
                element.tag = random.choice((other.tag, element.tag.swapcase(), f"u:{element.tag}"))
            case 7:
                element.set(random.choice(("xmlns", "xml:space", other.tag)), random.choice(ODD_TEXTS))
