"""A file past a limit is refused with one of Plait's own errors."""

import pytest

import plait

DEEP = 3000
TOO_DEEP, TOO_LONG = "is nested more than 100 levels deep", "has a number of more than 400 digits"
REFUSED = {
    "lists": ("f.toml", f"views = {'[' * DEEP}{']' * DEEP}", TOO_DEEP),
    "dotted key": ("f.toml", f"links.{'a.' * 900}a = {{}}", TOO_DEEP),
    "endless key": ("f.toml", "links" + " . 'a'.b.\"c\"" * 3000 + " = has no value", TOO_DEEP),
    "elements": ("f.xml", f"<SOURCES>{'<a>' * DEEP}{'</a>' * DEEP}</SOURCES>", TOO_DEEP),
    "digits": ("f.toml", f"settings.timeout = {'9' * 5000}", TOO_LONG),
    "hexadecimal digits": ("f.toml", f"sources.a.forbid = [0x{'f' * 5000}]", TOO_LONG),
}


@pytest.mark.parametrize(("name", "text", "complaint"), REFUSED.values(), ids=REFUSED)
def test_a_file_past_a_limit(tmp_path, name, text, complaint):
    (tmp_path / name).write_text(text)
    with pytest.raises(plait.ProgrammingError, match=f"{name} {complaint}"):
        plait.connect(tmp_path / name)


def test_a_large_annotation(tmp_path):
    with (large := tmp_path / "large.toml").open("wb") as file:
        file.truncate(50_000_001)
    with pytest.raises(plait.ProgrammingError, match=r"large\.toml is larger than 50 MB"):
        plait.connect(sources={"s": {"url": str(tmp_path), "annotations": str(large)}})


def test_a_value_that_is_nested_too_deeply(tmp_path):
    (file := tmp_path / "a.toml").write_text(f'tables.t.columns.a = {{ name = "A.B", value = "a{" + 1" * 900}" }}')
    with pytest.raises(plait.ProgrammingError, match=r'"value" in "a" .* nested too deeply'):
        plait.connect(sources={"s": {"url": str(tmp_path), "annotations": file}})
