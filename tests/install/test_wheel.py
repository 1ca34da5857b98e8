"""The wheel, in an environment of its own, on an awkward path and with no UTF-8 locale."""

import os
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import nbformat
import pytest

from gptcourse.files import write_atomically
from gptcourse.syllabus import lesson_names
from gptcourse.teaching.notebooks import exercise_cells, read
from gptcourse.text import embedded_text

CHECKOUT = Path(__file__).resolve().parents[2]
PRIVATE = "a learner's private words"
# Without the last two, Python would replace the C locale with UTF-8.
NOT_UTF8 = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}


def run(*command, cwd, **variables):
    finished = subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True)
    assert finished.returncode == 0, (finished.stdout + finished.stderr).decode(errors="replace")
    return finished.stdout.decode(errors="replace")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from a copy of the checkout in which a learner has been at work."""
    source = tmp_path_factory.mktemp("build") / "checkout"
    left_out = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "my_work")
    shutil.copytree(CHECKOUT, source, ignore=left_out)
    for name in ("my_work/attention.py", "data/input.txt", "notebooks/diary.txt"):
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).write_text(PRIVATE)
    notebook = read(source / "notebooks" / "01_tokenizer.ipynb")
    for cell, _ in exercise_cells(notebook):
        cell.source = f"# {PRIVATE}"
    nbformat.write(notebook, source / "notebooks" / "01_tokenizer.ipynb")
    run(sys.executable, "-m", "build", "--no-isolation", cwd=source)  # by way of an sdist
    return next(source.glob("dist/*.whl"))


def test_it_holds_the_whole_course_and_nothing_of_a_learners(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
        assert [name for name in names if PRIVATE.encode() in archive.read(name)] == []
    code = [*CHECKOUT.glob("gptcourse/**/*.py"), *CHECKOUT.glob("solutions/**/*.py")]
    assert {"helpers.py", *(path.relative_to(CHECKOUT).as_posix() for path in code)} <= names
    assert {f"gptcourse/course/notebooks/{name}" for name in lesson_names(CHECKOUT)} <= names


def test_installed_elsewhere_it_runs_notebook_1_and_trains(wheel, tmp_path, monkeypatch):
    monkeypatch.delenv("GPTCOURSE_WORK")
    home = tmp_path / "new environment"
    venv.create(home, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", vars={"base": home, "platbase": home})
    python = shutil.which("python", path=paths["scripts"])
    install = ["install", "--no-deps", "--no-index", wheel]
    run(sys.executable, "-m", "pip", "--python", python, *install, cwd=tmp_path)
    # This borrows torch and the rest, but not the checkout: .pth files there are not followed.
    Path(paths["purelib"], "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    gptcourse = shutil.which("gptcourse", path=paths["scripts"])
    assert home.name in run(python, "-c", "import solutions; print(solutions)", cwd=tmp_path)

    course = tmp_path / "Zoë's cours d'été"
    run(gptcourse, "init", course, cwd=tmp_path, **NOT_UTF8)
    assert lesson_names(course) == lesson_names(CHECKOUT)
    text, out = course / "data" / "input.txt", course / "première"
    write_atomically(text, embedded_text()[:20_000].replace("e", "é"))
    run(gptcourse, "worked", "worked", cwd=course, **NOT_UTF8)
    nbval = [python, "-m", "pytest", "--nbval-lax", "--nbval-current-env"]
    run(*nbval, "worked/01_tokenizer.ipynb", cwd=course, GPTCOURSE_STRICT="1", **NOT_UTF8)
    assert (course / "worked" / "saved").is_dir()
    assert not (course / "my_work").exists()

    run(gptcourse, "train", text, "--out", out, "--steps", "20", cwd=tmp_path, **NOT_UTF8)
    sample = run(gptcourse, "sample", out, "--tokens", "300", "--seed", "0", cwd=home, **NOT_UTF8)
    assert "é" in sample
