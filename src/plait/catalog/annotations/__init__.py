"""Reads annotations, in TOML and in Unity's XML, and the rules for objects in several sources."""

from pathlib import Path

from plait.catalog.annotations.toml_annotation import read_toml
from plait.catalog.annotations.xspec import read_xspec
from plait.frontends.concepts.declarations import Annotation


def read_annotation(file: Path) -> Annotation:
    return read_xspec(file)[1] if file.suffix.lower() == ".xml" else read_toml(file)
