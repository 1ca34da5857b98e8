"""The set-up cell, in IPython, with a stand-in for Drive and for pip."""

import sys
from pathlib import Path
from types import SimpleNamespace

from IPython.core.interactiveshell import InteractiveShell

from gptcourse import colab
from gptcourse.settings import work_folder
from gptcourse.syllabus import lesson_names
from gptcourse.teaching.notebooks import read

CHECKOUT = Path(__file__).resolve().parents[2]


def test_the_docs_give_the_cell_that_the_notebooks_get():
    cell = colab.CELL.format(source="git+URL", folder="").replace("'", '"')
    assert cell in (CHECKOUT / "docs" / "install.md").read_text("utf-8")


def test_one_cell_sets_up_each_runtime_and_keeps_the_learners_notebook(tmp_path, monkeypatch):
    monkeypatch.delenv("GPTCOURSE_WORK")
    monkeypatch.chdir(tmp_path)
    drive = tmp_path / "My Drive" / "gpt"
    colab.set_up("git+URL", str(drive))
    assert lesson_names(drive) == lesson_names(CHECKOUT)
    first = drive / "notebooks" / "01_tokenizer.ipynb"
    prose = "".join(cell.source for cell in read(first).cells)
    assert "data:image/png" in prose and ".svg" not in prose

    first.write_bytes(typed := first.read_bytes().replace(b"your code here", b"my answer"))
    monkeypatch.chdir(tmp_path)  # a new runtime
    calls = []
    stand_in = SimpleNamespace(drive=SimpleNamespace(mount=calls.append))
    monkeypatch.setitem(sys.modules, "google.colab", stand_in)
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython replaces it
    shell = InteractiveShell(ipython_dir=str(tmp_path))
    shell.register_magic_function(calls.append, magic_name="pip")
    shell.run_cell(read(first).cells[0].source).raise_error()
    assert calls[0] == "/content/drive"
    assert calls[-1].endswith('"gptcourse[colab] @ git+URL"')
    assert work_folder() == drive / "my_work"
    assert first.read_bytes() == typed
