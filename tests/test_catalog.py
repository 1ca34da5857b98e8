"""Answers are checked and saved by name, so a name stands for one exercise."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import solutions
from gptcourse.catalog import exercises

ANSWER = "def {}(x):\n    # BEGIN SOLUTION\n    return x\n    # END SOLUTION\n"


@pytest.fixture
def with_follow_up(tmp_path, monkeypatch):
    """The exercises of a copy of the answer key, with one more module that sets these."""
    folder = shutil.copytree(Path(solutions.__file__).parent, tmp_path / "solutions")
    monkeypatch.setattr(solutions, "__file__", str(folder / "__init__.py"))

    def read(*names):
        (folder / "extras" / "added.py").write_text("\n\n".join(map(ANSWER.format, names)))
        return exercises.__wrapped__()

    return read


def test_a_new_module_is_found_without_being_listed(with_follow_up):
    assert with_follow_up("double")["double"].module == "solutions.extras.added"


@pytest.mark.parametrize(
    ("names", "first"), [(["embed"], "solutions.model"), (["double"] * 2, "solutions.extras.added")]
)
def test_a_second_exercise_of_one_name_is_refused(with_follow_up, names, first):
    with pytest.raises(ValueError, match=first) as refusal:
        with_follow_up(*names)
    assert names[0] in str(refusal.value)


def test_a_follow_ups_own_helper_may_share_an_exercises_name(tmp_path):
    shutil.copytree(Path(solutions.__file__).parent, tmp_path / "solutions")
    source = "def embed(x):\n    return 2 * x\n\n\n" + ANSWER.format("double").replace(
        "return x", "return embed(x)"
    )
    (tmp_path / "solutions" / "extras" / "added.py").write_text(source)
    program = "from gptcourse.work import mine; print(mine(quiet=True).double(21))"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path).strip() == b"42"
