import random

import pytest

from gptcourse.cli import main
from gptcourse.text import embedded_text


@pytest.fixture
def text_file(tmp_path):
    path = tmp_path / "text.txt"
    path.write_bytes(embedded_text()[:20_000].encode())
    return path


@pytest.fixture
def noise_file(tmp_path):
    """A short text in which there is nothing to do but memorise."""
    path = tmp_path / "noise.txt"
    path.write_text("".join(random.Random(0).choices("abcdefgh \n", k=700)), encoding="utf-8")
    return path


@pytest.fixture
def command(capsys):
    """Runs the command line here. Returns its status, standard output and standard error."""

    def run(*words):
        status = main([*map(str, words), "--device", "cpu"])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def refused(command):
    """The one line with which a command fails."""

    def run(*words):
        status, _, errors = command(*words)
        assert status == 1 and len(errors.splitlines()) == 1
        return errors

    return run


@pytest.fixture
def trained(command, text_file, tmp_path):
    assert command("train", text_file, "--steps", 3, "--out", tmp_path / "run")[0] == 0
    return tmp_path / "run"
