"""Runs and a saved answer as the first release wrote them, less their plots and the text's folder.

`finished` and `stopped` are one command, the second with Ctrl-C in step 23. `work` is a work folder
with a saved FeedForward, and a run of notebook 6 that overfitted and went back to step 200.
The figures here are what that release measured.
"""

import shutil
from pathlib import Path

import pytest
import torch

from gptcourse.lessons.demos import trained_run
from gptcourse.runs import load_run
from gptcourse.work import mine


@pytest.fixture(autouse=True)
def text(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("format_1.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
    return Path("text.txt").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "folder, step, loss",
    [("finished", 40, 2.349892), ("stopped", 22, 2.664129), ("work/runs/001", None, 1.950248)],
)
def test_a_run_opens_whole_and_is_left_as_it_is(text, folder, step, loss):
    files = {path: path.read_bytes() for path in Path(folder).iterdir()}
    run = load_run(folder, text)
    assert (run.record.step, run.record.estimated, run.record.text_length) == (step, False, 718)
    assert run.record.val_loss == pytest.approx(loss, abs=1e-4)
    assert len(run.before) >= 300 and len(run.history) >= 7
    assert files == {path: path.read_bytes() for path in Path(folder).iterdir()}


def test_without_its_text_a_run_claims_only_what_it_knows():
    assert load_run("finished").record.describe() == "step 40, validation loss 2.35"
    assert load_run("stopped").record.describe() == "step 22, validation loss about 2.66"
    assert load_run("work/runs/001", "another text").record.val_loss is None


def test_the_notebooks_run_is_found_with_the_answer_that_trained_it(text):
    run = trained_run(text)
    assert run.folder.name == "001" and run.after
    for feed_forward in (run.model.blocks[0].ff, mine().FeedForward(8)):
        assert isinstance(feed_forward.net[1], torch.nn.ReLU)


def test_a_stopped_run_keeps_its_history_and_ends_as_well_as_the_unbroken_one(command):
    history = load_run("stopped").history
    status, said, _ = command("train", "--resume", "--out", "stopped")
    assert status == 0 and "from step 23" in said
    resumed, unbroken = load_run("stopped"), load_run("finished")
    assert "checkpoint is missing" not in said and resumed.history[: len(history)] == history
    assert resumed.record.val_loss < unbroken.record.val_loss + 0.02  # its batches differ
    assert (resumed.record.step, resumed.record.text_name) == (40, "text.txt")
    assert "already finished" in command("train", "--resume", "--out", "finished")[1]


def test_a_stopped_run_whose_checkpoint_is_gone_goes_on_from_its_weights(command):
    Path("stopped/checkpoint.safetensors").unlink()
    assert "from step 22" in command("train", "--resume", "--out", "stopped")[1]
    assert load_run("stopped").record.val_loss < 2.6
