import pytest


@pytest.fixture
def cost_path(tmp_path, monkeypatch):
    """Where costs are kept for this test alone."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "plait" / "costs.json"
