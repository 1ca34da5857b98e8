"""The fine-tuning notebook's helpers."""

import pytest

from gptcourse.assistant.examples import with_template
from gptcourse.assistant.loading import load
from gptcourse.assistant.watching import Outcome
from gptcourse.errors import CourseError
from gptcourse.lessons import targets, tuning
from solutions.extras.tuning import answer_loss, answer_targets
from tests.assistant.miniature import write_miniature


def test_a_file_is_found_beside_the_notebook_or_else_in_the_course_folder(tmp_path, monkeypatch):
    beside = tmp_path / "notebooks" / "extras"
    beside.mkdir(parents=True)
    (beside.parent / "01_tokenizer.ipynb").touch()
    monkeypatch.chdir(beside)
    with pytest.raises(CourseError) as refusal:
        tuning.load_conversations("my examples.csv")
    assert str(tmp_path / "my examples.csv") in str(refusal.value)
    for folder in (tmp_path, beside):
        rows = f"question,answer\na,{folder.name}\nb,{folder.name}"
        (folder / "my examples.csv").write_text(rows, encoding="utf-8")
        assert tuning.load_conversations("my examples.csv")[1][0][1]["content"] == folder.name


def test_the_stop_button_keeps_the_real_run_and_ends_a_comparison(monkeypatch):
    monkeypatch.setattr(tuning, "watch_tuning", lambda *_: Outcome([2.0], interrupted=True))
    assert tuning.fine_tune(None, [], answer_loss, 1, 150) == [2.0]
    with pytest.raises(CourseError, match="whole runs"):
        tuning.fine_tune(None, [], answer_loss, 1, 150, whole=True)


def test_the_widget_counts_the_answer_and_its_stop_token(tmp_path, monkeypatch):
    pytest.importorskip("tokenizers")
    drawers = []
    monkeypatch.setattr(targets, "explore", lambda draw, **_: drawers.append(draw))
    targets.explore_targets(with_template(load(write_miniature(tmp_path))), answer_targets)
    assert "4 of 25 targets count" in drawers[0]("<b>", "abc")
    assert "1 of 19 targets count" in drawers[0]("", "")
