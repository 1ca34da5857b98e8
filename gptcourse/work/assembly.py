"""Joining parts into one module. It is done on the text, so that the reference `MultiHead`
uses the learner's `Head`, and so that the result can be exported as it stands.
"""

import ast
import builtins
import inspect
import re
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache, partial
from importlib import import_module
from itertools import count, groupby
from types import ModuleType
from typing import Any

from gptcourse.catalog import exercises
from gptcourse.console import say
from gptcourse.work.modules import reference, run_source
from gptcourse.work.parts import Saved, saved_parts
from gptcourse.work.syntax import Import, bound_by, free_names, imports_in, rename, render, text_of


def mine(quiet: bool = False) -> ModuleType:
    """Your passing answers as one module, with the reference for the rest."""
    saved = saved_parts()
    if not quiet:
        say(whose(saved))
    return assembled_module(tuple(saved.parts.items()))


def core_exercises() -> list[str]:
    return [name for name, exercise in exercises().items() if exercise.stage]


def whose(saved: Saved) -> str:
    yours = [name for name in core_exercises() if name in saved.parts and name not in saved.older]
    others = [name for name in core_exercises() if name not in saved.parts]
    if saved.older:
        line = f"This runs an earlier answer of yours for {', '.join(saved.older)}: the latest was "
        line += "not saved." + f" Up to date: {in_brief(yours)}." * bool(yours)
        line += " The other parts are the reference's." * bool(others)
    elif not yours or not others:
        line = "Every part is yours." if yours else "Every part is the reference's so far."
    elif len(others) <= 3:
        line = f"From the reference: {in_brief(others)}. The other {len(yours)} parts are yours."
    else:
        line = f"Yours: {in_brief(yours)}. The other {len(others)} parts are the reference's."
    if noisy := [name for name in yours if re.search(r"(?m)^\s*print\(", saved.parts[name])]:
        line += f" There is a `print` in your {', '.join(noisy)}."
    for name, cause in saved.broken.items():
        line += f" Your saved {name} no longer loads ({cause}): check it again."
    return line


def in_brief(names: list[str]) -> str:
    """The names; or, where they are many, a notebook's number for all of its exercises."""
    if len(names) <= 6:
        return ", ".join(names)
    whole, single = [], []
    for stage, members in groupby(core_exercises(), lambda name: exercises()[name].stage):
        if set(group := list(members)) <= set(names):
            whole.append(str(stage))
        else:
            single += [name for name in group if name in names]
    notebooks = f"all of notebook{'s' * (len(whole) > 1)} {', '.join(whole)}" if whole else ""
    return "; ".join(filter(None, [notebooks, ", ".join(single)]))


@lru_cache(maxsize=8)
def assembled_module(saved: tuple[tuple[str, str], ...]) -> ModuleType:
    parts = dict(saved)
    module = run_source(assemble(parts).source())
    vars(module)["__getattr__"] = partial(follow_up, module, parts)
    return module


def follow_up(my: ModuleType, parts: Mapping[str, str], name: str) -> Any:
    """An exercise from beyond the seven stages, which is no part of the assembled source.

    It gets a module of its own, in which the other exercises that it uses are those of `my`.
    """
    if name not in exercises():
        raise AttributeError(f"mine() has no {name!r}: it is not one of the course's exercises.")
    own = run_source(parts.get(name) or inspect.getsource(import_module(exercises()[name].module)))
    setattr(my, name, getattr(own, name))  # first, because the others may lead back to this one
    for other in (exercises().keys() & vars(own).keys()) - {name}:
        sibling = name not in parts and exercises()[other].module == exercises()[name].module
        if sibling or getattr(own, other) is reference(other):
            setattr(own, other, getattr(my, other))
    return getattr(own, name)


@cache
def reference_part(name: str) -> str:
    """The reference answer, after whatever else its module holds that is not an exercise."""
    source = inspect.getsource(import_module(exercises()[name].module))
    nodes = [node for node in ast.parse(source).body if bound_by(node)]
    support = [text_of(node, source) for node in nodes if not bound_by(node) & set(exercises())]
    return "\n".join([*support, exercises()[name].answer])


class Assembly:
    """One namespace for many parts. A helper or import that would clash gets a new name."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.meanings: dict[str, object] = dict.fromkeys([*dir(builtins), *reserved])
        self.imports: list[Import] = []
        self.statements: list[str] = []

    def add(self, part: str, answer: str | None = None) -> None:
        nodes = ast.parse(part).body
        used = {name.id for node in nodes for name in free_names(node)} | {"annotations"}
        imports = [found for node in nodes for found in imports_in(node) if found.name in used]
        # An earlier exercise is in this module already, under its own name.
        names = {i.name: i.target.rpartition(".")[2] for i in imports if i.package == "solutions"}
        imports = [found for found in imports if found.name not in names]
        statements = [text_of(node, part) for node in nodes if not imports_in(node)]

        def meanings() -> dict[str, object]:
            found: dict[str, object] = {i.name: i.target if i.alias else i.name for i in imports}
            for statement in statements:
                for name in bound_by(ast.parse(statement)) - {answer}:
                    code = ast.unparse(ast.parse(rename(statement, names)))
                    # Two answers' caches look alike, but are not the same thing.
                    is_cache = code.endswith(("= {}", "= []", "= dict()", "= set()"))
                    found[name] = object() if is_cache else code
            return found

        while clash := next((n for n, m in meanings().items() if self.clashes(n, m, names)), None):
            spare = (f"{clash}_{number}" for number in count(2))
            names[clash] = next(n for n in spare if n not in self.meanings and n not in part)

        for found in imports:
            if found.name in names:
                found = Import(found.target if found.alias else found.name, names[found.name])
            self.imports.append(found)
        for statement in statements:
            bound = {names.get(name, name) for name in bound_by(ast.parse(statement))}
            if answer in bound or not bound or not bound <= set(self.meanings):
                self.statements.append(rename(statement, names))
        self.meanings |= {names.get(name, name): meaning for name, meaning in meanings().items()}

    def clashes(self, name: str, meaning: object, renamed: Mapping[str, str]) -> bool:
        return name not in renamed and self.meanings.get(name, meaning) != meaning

    def source(self) -> str:
        return render(self.imports, self.statements)


def assemble(parts: Mapping[str, str], only: list[str] | None = None) -> Assembly:
    """The seven stages in order, each under a heading."""
    assembly = Assembly(reserved=core_exercises())
    for module, names in groupby(only or core_exercises(), lambda name: exercises()[name].module):
        assembly.statements.append(heading(import_module(module).__doc__ or module))
        for name in names:
            assembly.add(parts.get(name) or reference_part(name), name)
    return assembly


def heading(title: str) -> str:
    return f"# --- {title.splitlines()[0].rstrip('.')} ".ljust(100, "-")
