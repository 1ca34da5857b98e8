"""The exercises, read from `solutions/`: every definition that has a marked gap."""

import ast
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import solutions
from gptcourse.errors import CourseError

STAGES = ("tokenizer", "batching", "attention", "block", "model", "training", "generation")
GAP = re.compile(r"^( *)# BEGIN SOLUTION\n(.*?)^ *# END SOLUTION$\n?", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Exercise:
    name: str
    module: str  # importable, such as "solutions.attention"
    marked: str  # the definition, with its BEGIN and END SOLUTION lines

    @property
    def answer(self) -> str:
        return GAP.sub(r"\2", self.marked).rstrip()

    @property
    def stub(self) -> str:
        return GAP.sub(r"\1raise NotImplementedError  # your code here\n", self.marked).rstrip()

    @property
    def stage(self) -> int | None:
        """1 to 7, or None for a follow-up."""
        stem = self.module.removeprefix("solutions.")
        return STAGES.index(stem) + 1 if stem in STAGES else None


@cache
def exercises() -> dict[str, Exercise]:
    """By name, in the order in which the course sets them."""
    folder = Path(solutions.__file__).parent
    modules = [*STAGES, *(f"extras.{path.stem}" for path in sorted(folder.glob("extras/*.py")))]
    found: dict[str, Exercise] = {}
    for module in modules:
        source = (folder / f"{module.replace('.', '/')}.py").read_text(encoding="utf-8")
        lines = source.splitlines(keepends=True)
        for node in ast.parse(source).body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                first = min(part.lineno for part in (node, *node.decorator_list))
                # One line more, because the closing marker is a comment that ast doesn't count.
                marked = "".join(lines[first - 1 : (node.end_lineno or first) + 1]).rstrip()
                if GAP.search(marked):
                    if node.name in found:  # answers are checked and saved by name
                        raise CourseError(
                            f"{found[node.name].module} already has an exercise called "
                            f"{node.name}. Rename the one in solutions.{module}."
                        )
                    found[node.name] = Exercise(node.name, f"solutions.{module}", marked)
    return found
