"""Packs a fresh copy of the lessons into the wheel. All other settings are in pyproject.toml."""

import shutil
import sys
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

CHECKOUT = Path(__file__).resolve().parent


class BuildWithLessons(build_py):
    """Plain package data would also ship whatever a learner had typed into the notebooks."""

    def run(self) -> None:
        super().run()
        if self.editable_mode:
            self.run_command("install_data")  # which setuptools leaves out of an editable install
            return
        sys.path.insert(0, str(CHECKOUT))
        from gptcourse.teaching.layout import course_files
        from gptcourse.teaching.notebooks import write_missing

        folder = Path(self.build_lib, "gptcourse", "course")
        shutil.rmtree(folder, ignore_errors=True)  # left by an earlier build
        write_missing(folder, course_files(CHECKOUT))


setup(cmdclass={"build_py": BuildWithLessons})
