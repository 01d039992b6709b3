"""No file of Plait imports itself through others, not even inside a function or only for its types."""

from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import grimp
import pytest


def circle_in(package: str) -> list[str]:
    graph = grimp.build_graph(package, cache_dir=None)
    try:
        TopologicalSorter({each: graph.find_modules_directly_imported_by(each) for each in graph.modules}).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return []


def test_no_imports_form_a_circle() -> None:
    assert " imports ".join(circle_in("plait")) == ""


@pytest.mark.parametrize("guard", ["def late():", "if TYPE_CHECKING:"])
def test_a_hidden_import_counts(guard: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (package := tmp_path / "ring").mkdir()
    (package / "__init__.py").touch()
    (package / "a.py").write_text("from ring import b")
    (package / "b.py").write_text(f"from typing import TYPE_CHECKING\n{guard}\n    from ring.a import b")
    monkeypatch.syspath_prepend(tmp_path)
    assert set(circle_in("ring")) == {"ring.a", "ring.b"}
