"""The notebooks as git has them, so that filling in a cell fails nothing here."""

import subprocess
import sys
from pathlib import Path

import pytest

from gptcourse.catalog import STAGES, exercises
from gptcourse.syllabus import lesson_names
from gptcourse.teaching.notebooks import as_text, tags
from gptcourse.teaching.refresh import committed

CHECKOUT = Path(__file__).resolve().parents[2]

if not (CHECKOUT / ".git").exists():
    pytest.skip("this copy is not a git checkout", allow_module_level=True)

NOTEBOOKS = {
    name: notebook
    for name in lesson_names(CHECKOUT)
    if (notebook := committed(CHECKOUT / "notebooks" / name))
}
each_notebook = pytest.mark.parametrize("name", NOTEBOOKS)


def code_cells(name):
    return [cell for cell in NOTEBOOKS[name].cells if cell.cell_type == "code"]


def test_each_exercise_is_set_once_in_the_notebook_of_its_stage():
    found = [
        (cell.metadata.exercise, int(name[:2]) if name[0].isdigit() else None)
        for name in NOTEBOOKS
        for cell in code_cells(name)
        if "exercise" in cell.metadata
    ]
    assert sorted(found) == sorted((name, each.stage) for name, each in exercises().items())
    assert sum(name[0].isdigit() for name in NOTEBOOKS) == len(STAGES)
    assert len(found) >= 20


@each_notebook
def test_exercise_cells_are_their_stubs_and_a_check_follows(name):
    cells = code_cells(name)
    for cell, following in zip(cells, cells[1:], strict=False):
        if exercise := cell.metadata.get("exercise"):
            assert cell.source == exercises()[exercise].stub, "run `gptcourse refresh`, and commit"
            assert following.metadata.get("check") == exercise
            assert f"check({exercise})" in following.source


@each_notebook
def test_there_is_a_setup_cell_first_and_a_checkpoint(name):
    assert "setup" in tags(code_cells(name)[0])
    assert any("checkpoint" in tags(cell) for cell in code_cells(name))


@each_notebook
def test_no_outputs_are_committed(name):
    assert not any(cell.outputs or cell.execution_count for cell in code_cells(name))
    assert "widgets" not in NOTEBOOKS[name].metadata


@each_notebook
def test_cell_ids_are_stable(name):
    """nbformat makes up a new id on each reading if one is missing or repeated."""
    again = committed(CHECKOUT / "notebooks" / name)
    assert [cell.id for cell in again.cells] == [cell.id for cell in NOTEBOOKS[name].cells]


@each_notebook
def test_no_cell_is_over_45_lines(name):
    long = [cell.id for cell in NOTEBOOKS[name].cells if len(cell.source.splitlines()) > 45]
    assert long == []


@each_notebook
@pytest.mark.parametrize("command", [["check"], ["format", "--diff"]], ids=["lint", "format"])
def test_ruff_accepts_it(name, command):
    ruff = [sys.executable, "-m", "ruff", *command, f"--stdin-filename=notebooks/{name}"]
    source = as_text(NOTEBOOKS[name]).encode()
    assert subprocess.run(ruff, input=source, cwd=CHECKOUT).returncode == 0


@each_notebook
def test_the_machinery_is_reached_through_helpers(name):
    assert not any("from gptcourse" in cell.source for cell in code_cells(name))
