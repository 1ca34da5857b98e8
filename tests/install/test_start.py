"""What `make lab` installs, and where it refuses to."""

import ast
import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

CHECKOUT = Path(__file__).resolve().parents[2]
obstacle = runpy.run_path(str(CHECKOUT / "start.py"))["obstacle"]
LINES = (CHECKOUT / "requirements.txt").read_text().splitlines()


@pytest.mark.parametrize(
    ("machine", "advice"),
    [
        (((3, 11), "Linux", "x86_64", "2.36"), None),
        (((3, 15), "Darwin", "arm64", "26.0.1"), None),
        (((3, 14), "Darwin", "arm64", "13.6"), None),
        (((3, 13), "Windows", "win-amd64", ""), None),
        (((3, 9), "Darwin", "arm64", "15.1"), "PYTHON=python3.14"),
        (((3, 10), "Windows", "win-amd64", ""), "py -3.14"),
        (((3, 15), "Darwin", "arm64", "13.6"), "3.14 or older"),
        (((3, 9), "Darwin", "x86_64", "14.2"), "Colab"),
        (((3, 13), "Windows", "win-arm64", ""), "x64"),
        (((3, 12), "Linux", "x86_64", ""), "glibc"),
    ],
)
def test_a_machine_with_no_torch_is_told_what_to_use(machine, advice):
    assert obstacle(*machine) is None if advice is None else advice in obstacle(*machine)


@pytest.mark.parametrize(
    ("python", "system", "on_pypi", "chosen"),
    [
        ("3.11", "linux", "2.11.0 2.13.0 2.16.0", "2.13.0"),
        ("3.14", "win32", "2.11.0 2.13.0 2.16.0", "2.13.0"),
        ("3.14", "darwin", "2.11.0 2.13.0 2.16.0", "2.13.0"),
        ("3.14", "darwin", "2.10.0 2.11.0", "2.11.0"),  # macOS 13
        ("3.15", "darwin", "2.15.0 2.16.0", "2.16.0"),
    ],
)
def test_torch_is_pinned_wherever_that_release_exists(python, system, on_pypi, chosen):
    torches = [Requirement(line) for line in LINES if line.startswith("torch")]
    here = {"python_version": python, "sys_platform": system}
    (torch,) = [torch for torch in torches if torch.marker.evaluate(here)]
    assert list(torch.specifier.filter(on_pypi.split()))[-1] == chosen


def test_a_learner_installs_no_tools_for_testing_but_nbval():
    assert [line for line in LINES if not line.startswith(("#", "torch"))] == [
        "nbval>=0.11",
        "-e .",
    ]


def test_an_old_python_is_refused_and_leaves_no_venv(tmp_path):
    ast.parse((CHECKOUT / "start.py").read_bytes(), feature_version=(3, 8))
    shutil.copy(CHECKOUT / "start.py", tmp_path)
    as_old = (
        "import runpy, sys; sys.version_info = 3, 9; runpy.run_path('start.py', {}, '__main__')"
    )
    ended = subprocess.run([sys.executable, "-c", as_old], cwd=tmp_path, capture_output=True)
    assert ended.returncode == 1 and b"This is Python 3.9" in ended.stderr
    assert not (tmp_path / ".venv").exists()


@pytest.mark.skipif(os.name == "nt", reason="there Lab's terminal is PowerShell")
def test_labs_terminal_has_the_courses_pip_whatever_the_users_shell_sets_up(tmp_path, monkeypatch):
    for pip in (tmp_path / ".venv/bin/pip", tmp_path / "conda/pip"):
        pip.parent.mkdir(parents=True)
        pip.touch(0o755)
    for name in (".bashrc", ".bash_profile"):
        (tmp_path / name).write_text("PATH=~/conda:$PATH")
    monkeypatch.setattr(os, "environ", os.environ | {"HOME": str(tmp_path), "SHELL": "bash"})
    monkeypatch.setattr(os, "execv", lambda _, command: sys.exit(command))
    with pytest.raises(SystemExit) as lab:
        runpy.run_path(shutil.copy(CHECKOUT / "start.py", tmp_path))["open_lab"]([])
    settings = next(word for word in lab.value.code if "terminado" in word).partition("=")[2]
    ask = [*json.loads(settings)["shell_command"], "-ic", "command -v pip"]
    found = subprocess.check_output(ask, env=os.environ, text=True, start_new_session=True)
    assert found.strip() == str(tmp_path.resolve() / ".venv/bin/pip")
