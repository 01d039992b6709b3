import subprocess
import sys
from pathlib import Path


def test_the_benchmark_of_files_runs_and_checks_its_answers():
    command = [sys.executable, "-m", "bench.files", "--scale", "0.002", "--samples", "1"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "JSON Lines: LIMIT 5" in done.stdout
    assert "Workbook: all rows" in done.stdout
