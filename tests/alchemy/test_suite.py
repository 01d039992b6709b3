"""Runs SQLAlchemy's own dialect suite, in a process of its own, since its plugin takes over pytest."""

import os
import re
import subprocess
import sys
from pathlib import Path

from testbed.toml_files import toml


def test_the_dialect_passes_what_applies_to_a_database_that_only_reads(make_source, tmp_path):
    url, file = make_source("postgresql"), tmp_path / "federation.toml"
    file.write_text(f"sources.db.url = {toml(url)}")
    writer = url.replace("postgresql:", "postgresql+psycopg:", 1)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-c", "test.cfg", "-q", "--tb=short", "--dburi", f"plait:///{file}"],
        cwd=Path(__file__).parent / "suite",
        env={**os.environ, "WRITER_URL": writer, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    # A requirement that is wrongly closed would skip tests, not fail them.
    assert int(re.findall(r"(\d+) passed", done.stdout)[-1]) > 350
