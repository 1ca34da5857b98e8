"""Notebook 3 fails when it should. Its demonstrations are left out, to save time."""

from pathlib import Path

from nbclient import NotebookClient

from gptcourse.catalog import exercises
from gptcourse.teaching.notebooks import lessons, tags

CHECKOUT = Path(__file__).resolve().parents[2]
MASKED = "causal_weights(self.query(x), self.key(x))"
UNMASKED = "attention_scores(self.query(x), self.key(x)).softmax(dim=-1)"


def role(cell):
    return cell.metadata.get("check") or next(iter(tags(cell)), None)


def errors(fill, folder):
    """The text of each error, by the exercise that its cell checks or else by the cell's tag."""
    notebook = lessons(CHECKOUT, fill)["03_single_head.ipynb"]
    notebook.cells = [cell for cell in notebook.cells if role(cell) or "exercise" in cell.metadata]
    NotebookClient(notebook, allow_errors=True, timeout=300).execute(cwd=str(folder))
    return {
        role(cell): output.evalue
        for cell in notebook.cells
        for output in cell.get("outputs", [])
        if output.output_type == "error"
    }


def test_untouched_it_fails_every_check_and_the_checkpoint_in_strict_mode(tmp_path, monkeypatch):
    monkeypatch.setenv("GPTCOURSE_STRICT", "1")
    failed = errors(lambda exercise: exercise.stub, tmp_path)
    stage = [name for name, exercise in exercises().items() if exercise.stage == 3]
    assert list(failed) == [*stage, "checkpoint"]
    assert all(message.endswith("[not-attempted]") for message in failed.values())


def test_its_checkpoint_fails_on_a_head_with_no_mask(tmp_path):
    assert MASKED in exercises()["Head"].answer
    failed = errors(lambda exercise: exercise.answer.replace(MASKED, UNMASKED), tmp_path)
    assert list(failed) == ["Head", "checkpoint"]
    assert failed["Head"].endswith("[H-no-mask]")
    assert "changed an earlier output" in failed["checkpoint"]
