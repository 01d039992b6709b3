import pytest

from plait.cli import main


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    """Runs a command, and gives its exit status, standard output and standard error."""

    def run(*arguments):
        return main(arguments), *capsys.readouterr()

    return run
