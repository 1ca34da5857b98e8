"""Finding the answer to an exercise in a student's notebook, wherever they wrote it."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from IPython.core.inputtransformer2 import TransformerManager
from nbformat import NotebookNode

from gptcourse.assignment import RECEIPT
from gptcourse.teaching.notebooks import GAP_LINE
from gptcourse.work.syntax import bound_by, free_names, text_of


@dataclass(frozen=True)
class Statement:
    text: str
    binds: set[str]
    reads: set[str]
    is_definition: bool  # so it reads its names when it is called, and not where it stands


def answer_to(name: str, notebook: NotebookNode) -> str:
    """Source that defines the answer by itself: the last to get a tick, or else what is written."""
    if ticked := ticks_for(name, notebook):
        return f"# {name}, as it was when it got its tick\n{ticked[-1]}".rstrip()
    return f"# {name}, as the notebook has it\n{as_written(name, notebook)}"


def ticks_for(name: str, notebook: NotebookNode) -> list[str | None]:
    """The source that each tick in the notebook's outputs was for."""
    return [
        receipt.get("source")
        for cell in notebook.cells
        for output in cell.get("outputs", [])
        if isinstance(receipt := output.get("data", {}).get(RECEIPT), dict)
        and receipt.get("exercise") == name
    ]


def as_written(name: str, notebook: NotebookNode) -> str:
    """The definition that the last check would see, and the statements that it depends on."""
    statements = list(statements_of(notebook, name))
    checks = [i for i, statement in enumerate(statements) if {"check", name} <= statement.reads]
    checked_at = checks[-1] if checks else len(statements)

    def binding(wanted: str, place: int) -> list[int]:
        found = [i for i, statement in enumerate(statements) if wanted in statement.binds]
        written = [i for i in found if GAP_LINE not in statements[i].text] or found
        return [i for i in written if i < place][-1:] or written[:1]

    needed = binding(name, checked_at)
    for i in needed:  # grows as it is walked
        place = checked_at if statements[i].is_definition else i
        for read in statements[i].reads - {name}:
            needed += [j for j in binding(read, place) if j not in needed]
    stars = [i for i, statement in enumerate(statements) if "*" in statement.binds]
    return "\n\n".join(statements[i].text for i in sorted({*needed, *stars}))


def statements_of(notebook: NotebookNode, name: str) -> Iterator[Statement]:
    for cell in notebook.cells:
        if cell.cell_type != "code":
            continue
        try:
            source = as_python(cell.source)
            nodes = ast.parse(source).body
        except (SyntaxError, ValueError):
            if re.search(rf"\b(def|class) +{name}\b", cell.source):  # run it, to show its error
                yield Statement(cell.source, {name}, set(), True)
            continue
        for node in nodes:
            reads = {read.id for read in free_names(node)}
            is_definition = isinstance(node, ast.FunctionDef | ast.ClassDef)
            yield Statement(text_of(node, source), bound_by(node), reads, is_definition)


def as_python(cell: str) -> str:
    """With each %magic and !command as the call that IPython makes of it."""
    return TransformerManager().transform_cell(cell)
