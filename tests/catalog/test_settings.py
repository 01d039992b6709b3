from pathlib import Path

import pytest

from plait.catalog.settings import Settings, checked_settings, settings_from
from plait.errors import ProgrammingError


@pytest.mark.parametrize(
    ("name", "written", "expected"),
    [
        ("memory_limit", "500MB", 500_000_000),
        ("memory_limit", "2GiB", 2 << 30),
        ("memory_limit", "1.5 gb", 1_500_000_000),
        ("memory_limit", 1 << 30, 1 << 30),
        ("spill_limit", "0B", 0),
        ("timeout", "2.5", 2.5),
        ("timeout", None, None),
        ("timezone", "europe/oslo", "Europe/Oslo"),
        ("pushdown", "copy", "copy"),
        ("spill_directory", "spill", Path("/base/spill")),
    ],
)
def test_a_value_takes_its_final_form_and_keeps_it(name, written, expected):
    checked = checked_settings({name: written}, Path("/base"))
    assert settings_from(checked, Path("/elsewhere")) == Settings(**{name: expected})


@pytest.mark.parametrize(
    ("name", "written", "message"),
    [
        ("memory_limt", "1GB", 'Did you mean "memory_limit"'),
        ("shade", "red", "Use pushdown, "),
        ("memory_limit", "lots", 'such as "500MB"'),
        ("memory_limit", "500", 'such as "500MB"'),
        ("memory_limit", 500, '"1MB" or more'),
        ("spill_limit", True, "not true"),
        ("spill_directory", 3, "must be a text"),
        ("max_total_connections", 0, "of 1 or more, not 0"),
        ("max_total_connections", 2**31, "below 2,147,483,648, not"),
        ("timeout", 0, "above 0"),
        ("timeout", float("nan"), "above 0"),
        ("timezone", "Europe/Olso", 'Did you mean "Europe/Oslo"'),
        ("pushdown", "all", '"smallest" or "copy"'),
    ],
)
def test_a_wrong_setting_is_explained(name, written, message):
    with pytest.raises(ProgrammingError, match=message):
        settings_from({name: written}, Path())
