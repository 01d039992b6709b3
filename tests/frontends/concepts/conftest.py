import contextlib

import pytest

import plait
from tests.frontends.concepts.rentals import FILM_TERMS, FILMS, RENTAL_TERMS, RENTALS


@pytest.fixture(scope="session")
def federate(make_source, tmp_path_factory):
    """`federate(rules, name=(kind, statements, annotation), ...)` makes the sources and gives the federation file."""

    def federate(rules="", **sources):
        folder, lines = tmp_path_factory.mktemp("federation"), []
        for name, (kind, statements, annotation) in sources.items():
            url = make_source(kind, *filter(str.strip, statements.split(";")))
            lines += [f"[sources.{name}]", f"url = '{url}'"]
            if annotation is not None:
                (folder / f"{name}.toml").write_text(annotation)
                lines.append(f"annotations = '{name}.toml'")
        (file := folder / "federation.toml").write_text("\n".join([*lines, rules]))
        return file

    return federate


@pytest.fixture
def connect(federate):
    with contextlib.ExitStack() as stack:
        yield lambda rules="", **sources: stack.enter_context(plait.connect(federate(rules, **sources)))


@pytest.fixture(scope="session")
def rental_file(federate):
    films, rentals = ("mariadb", FILMS, FILM_TERMS), ("postgresql", RENTALS, RENTAL_TERMS)
    return federate(films=films, rentals=rentals)


@pytest.fixture
def rent(rental_file):
    """`rent(lines, **settings)` connects to the rental business, with more lines in its federation file."""
    with contextlib.ExitStack() as stack:

        def rent(lines="", **settings):
            (file := rental_file.with_name("more.toml")).write_text(f"{rental_file.read_text()}\n{lines}")
            return stack.enter_context(plait.connect(file, **settings))

        yield rent
