"""The planner's cases: on a cluster, the sources are asked what they would be asked without one.

Setting PLAIT_RANDOM_QUERIES runs every case, and not only some.
"""

import os
import re
from collections import Counter

import pytest

import plait
from tests.planner.test_cases import LINK, read_cases, shortened, urls  # noqa: F401


@pytest.fixture(scope="module")
def forbidding(offer, urls):  # noqa: F811
    """Sets the workers up anew only when the work that is forbidden changes."""
    current = None

    def forbid(kinds):
        nonlocal current
        if kinds != current:
            offer({name: {"url": url, "cost": LINK, "forbid": kinds} for name, url in urls.items()}, list(urls))
        current = kinds

    return forbid


@pytest.fixture(scope="module")
def copying(urls):  # noqa: F811
    with plait.connect(sources=urls, pushdown="copy") as con:
        yield con


@pytest.mark.parametrize(("path", "case"), list(read_cases())[:: 1 if "PLAIT_RANDOM_QUERIES" in os.environ else 5])
def test_what_the_sources_are_asked(forbidding, copying, join, path, case):
    given, _, expected = case.partition("\n----")
    options = dict(re.findall(r"^@(\w+) (.*)$", given, re.MULTILINE))
    sql = re.sub(r"^[#@].*\n", "", given, flags=re.MULTILINE)
    forbidding(options.get("forbid", "").split())
    cursor, copied = join(pushdown=options.get("pushdown", "cost")).execute(sql), copying.execute(sql)
    assert (Counter(cursor.fetchall()), cursor.description) == (Counter(copied.fetchall()), copied.description)
    asked = sorted(f"{step.source}: {shortened(step.query)}" for step in cursor.report.steps if step.source)
    assert asked == expected.strip().splitlines()
    assert all(step.worker for step in cursor.report.steps)
