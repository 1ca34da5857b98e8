"""Installs the course into .venv if need be, and opens notebook 1 in JupyterLab.

This is `make lab`, on any system. Options go to JupyterLab, except `--install-only`.
Old Pythons must be able to run this file, so that it can tell them that they are too old.
"""

from __future__ import annotations

import json
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent
VENV = CHECKOUT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
# With no start-up files, where conda, pyenv and Homebrew would put their Python ahead of .venv's.
SHELL = ["powershell.exe", "-NoProfile"] if os.name == "nt" else ["bash", "--norc"]
NEWS = "@jupyterlab/apputils-extension:announcements"
COLAB = "use Colab, as docs/install.md describes"


def obstacle(python: tuple[int, ...], system: str, machine: str, release: str) -> str | None:
    """Why PyTorch has no release that will do here, and what to use instead.

    `release` is that of macOS, or on Linux that of glibc.
    """
    version = tuple(int(number) for number in release.split(".")[:2] if number.isdecimal())
    another = (
        "Install Python 3.14 from python.org, and start again with it: "
        + ("py -3.14 start.py" if system == "Windows" else "make lab PYTHON=python3.14")
    )  # fmt: skip
    if system == "Darwin" and machine != "arm64":
        return (
            f"PyTorch no longer runs on Macs with an Intel processor, so {COLAB}.\n"
            f"If this Mac has Apple silicon, only this Python is built for Intel. {another}"
        )
    if system == "Windows" and machine != "win-amd64":
        return f"On Windows, PyTorch needs the 64-bit (x64) build of Python. {another}"
    if system == "Linux" and (machine not in ("x86_64", "aarch64") or version < (2, 28)):
        return f"PyTorch needs a 64-bit Linux with glibc 2.28 or newer, so {COLAB}."
    if python < (3, 11):
        return f"This is Python {python[0]}.{python[1]}, and the course needs 3.11. {another}"
    if system == "Darwin" and version < (14,) and python >= (3, 15):
        return f"Before macOS 14, PyTorch needs Python 3.14 or older. {another}"
    return None


def obstacle_here() -> str | None:
    system = platform.system()
    machine = sysconfig.get_platform() if system == "Windows" else platform.machine()
    release = platform.mac_ver()[0] or platform.libc_ver()[1]
    return obstacle(sys.version_info[:2], system, machine, release)


def install() -> None:
    stamp = VENV / "installed"
    ask = [str(PYTHON), "-c", "import start, sys; sys.exit(bool(start.obstacle_here()))"]
    if not PYTHON.exists() or subprocess.call(ask, cwd=CHECKOUT):
        if problem := obstacle_here():
            sys.exit(f"{problem}\nNothing was installed.")
        if subprocess.call([sys.executable, "-m", "venv", "--clear", str(VENV)]):
            shutil.rmtree(VENV, ignore_errors=True)  # or the next try would trust half of one
            sys.exit(1)
    lists = CHECKOUT / "requirements.txt", CHECKOUT / "pyproject.toml"
    if not stamp.exists() or any(path.stat().st_mtime > stamp.stat().st_mtime for path in lists):
        if subprocess.call(
            [str(PYTHON), "-m", "pip", "install", "-r", str(lists[0])], cwd=CHECKOUT
        ):
            sys.exit("The install failed, for the reason above. Start again to go on with it.")
        # Its question about Jupyter's news would cover the first lesson.
        disable = [str(PYTHON), "-m", "jupyterlab.labextensions", "disable", NEWS]
        subprocess.run(disable, capture_output=True)
        stamp.touch()


def open_lab(options: list[str]) -> None:
    """In its terminals, `gptcourse`, `python` and `pip` are those of .venv."""
    os.environ["PATH"] = os.pathsep.join([str(PYTHON.parent), os.environ.get("PATH", "")])
    os.environ["PS1"] = r"(course) \W $ "
    os.environ["BASH_SILENCE_DEPRECATION_WARNING"] = "1"  # or macOS advises a change to zsh
    command = [
        *(str(PYTHON), "-m", "jupyterlab"),
        "--LabApp.default_url=/lab/tree/notebooks/01_tokenizer.ipynb",
        f"--ServerApp.root_dir={CHECKOUT}",
        f"--ServerApp.terminado_settings={json.dumps({'shell_command': SHELL})}",
        "--allow-root",  # in a container, root is often the only user
        *options,
    ]
    if os.name != "nt":
        os.execv(PYTHON, command)
    lab = subprocess.Popen(command)  # on Windows, exec would hand the console back at once
    try:
        lab.wait()
    except KeyboardInterrupt:  # Lab has had it too, and is shutting down
        lab.wait()


if __name__ == "__main__":
    install()
    if sys.argv[1:] != ["--install-only"]:
        open_lab(sys.argv[1:])
