"""Print pip constraints that pin each dependency in pyproject.toml to its lower bound. Needs only Python itself."""

import re
import tomllib
from pathlib import Path


def pins(pyproject: str) -> list[str]:
    project = tomllib.loads(pyproject)["project"]
    extras = [requirement for extra in project.get("optional-dependencies", {}).values() for requirement in extra]
    found = []
    for requirement in [*project["dependencies"], *extras]:
        versions, semicolon, marker = requirement.partition(";")
        name = re.split(r"[^\w.-]", versions, maxsplit=1)[0]
        if name == project["name"]:
            continue
        bound = re.search(r"[>~=]=\s*([^,\s]+)", versions)
        if bound is None:
            raise ValueError(f"{requirement} has no lower bound in pyproject.toml.")
        found.append(f"{name}=={bound[1]}{semicolon}{marker}")
    return found


if __name__ == "__main__":
    print(*pins((Path(__file__).parent.parent / "pyproject.toml").read_text()), sep="\n")
