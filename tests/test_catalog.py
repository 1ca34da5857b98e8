"""Answers are checked and saved by name, so a name stands for one exercise."""

import shutil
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
