import pytest

from gptcourse.cli import main


@pytest.fixture
def course(tmp_path, monkeypatch):
    """A fresh copy of the course, as the working directory."""
    folder = tmp_path / "my course é"
    assert main(["init", str(folder)]) == 0
    monkeypatch.chdir(folder)
    return folder
