import pytest

from testbed.lowest import pins


def test_pins_dependencies_and_extras() -> None:
    pyproject = """
        [project]
        name = "plait"
        dependencies = ["a-b[c]>=1.2,<2", "d<3,>=2; python_version >= '3.12'"]
        optional-dependencies = { e = ["e~=4.1"], all = ["plait[e]"] }
    """
    assert pins(pyproject) == ["a-b==1.2", "d==2; python_version >= '3.12'", "e==4.1"]


def test_refuses_a_dependency_without_a_lower_bound() -> None:
    with pytest.raises(ValueError, match="no lower bound"):
        pins('project = { name = "plait", dependencies = ["a<2"] }')
