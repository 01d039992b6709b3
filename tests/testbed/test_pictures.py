import re
from pathlib import Path

from testbed import pictures
from tests.explain.svg.reading import Picture

DOCS = Path(__file__).parents[2] / "docs"


def test_the_manual_s_pictures_can_be_remade(tmp_path, postgresql, mariadb):
    pictures.write(tmp_path, postgresql, mariadb)
    page = (DOCS / "pictures.md").read_text()
    assert pictures.QUERY in page
    assert {each.name for each in tmp_path.iterdir()} == set(re.findall(r"\(([\w-]+\.svg)\)", page))
    for file in tmp_path.iterdir():
        made, kept = Picture(file.read_text()), Picture((DOCS / file.name).read_text())
        assert [(each.tail, each.head, each.text) for each in made.arrows] == [
            (each.tail, each.head, each.text) for each in kept.arrows
        ]
