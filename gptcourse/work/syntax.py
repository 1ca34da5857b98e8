"""Reading and rewriting source text without losing its comments."""

import ast
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

Definition = ast.FunctionDef | ast.ClassDef
Function = ast.FunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


@dataclass(frozen=True)
class Import:
    """One imported name. `import a.b as c` and `from a import b as c` are the same Import."""

    target: str
    alias: str | None  # None for `import a.b`, which binds `a`

    @property
    def name(self) -> str:
        return self.alias or self.package

    @property
    def package(self) -> str:
        return self.target.partition(".")[0]

    def __str__(self) -> str:
        module, _, last = self.target.rpartition(".")
        if self.alias is None:
            return f"import {self.target}"
        words = f"from {module} import {last}" if module else f"import {last}"
        return words if self.alias == last else f"{words} as {self.alias}"


def imports_in(node: ast.AST) -> list[Import]:
    if isinstance(node, ast.Import):
        return [Import(alias.name, alias.asname) for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        return [Import(f"{node.module}.{a.name}", a.asname or a.name) for a in node.names]
    return []


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """These nodes and those under them, in order, without entering a scope of their own."""
    for node in nodes:
        yield node
        if not isinstance(node, Definition | Function | Comprehension):
            yield from in_scope(ast.iter_child_nodes(node))


def bound_by(*nodes: ast.AST) -> set[str]:
    names = set()
    for node in in_scope(nodes):
        names |= {found.name for found in imports_in(node)}
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, Definition | ast.ExceptHandler | ast.MatchAs) and node.name:
            names.add(node.name)
    return names


def free_names(node: ast.AST, local: frozenset[str] = frozenset()) -> Iterator[ast.Name]:
    """Each place where `node` reads a name from outside itself."""
    if isinstance(node, ast.Name) and node.id not in local and isinstance(node.ctx, ast.Load):
        yield node
    inside: Sequence[ast.AST] = []  # the children that see `own`
    own: set[str] = set()
    if isinstance(node, Function):
        inside = node.body if isinstance(node.body, list) else [node.body]
        own = bound_by(*inside) | {a.arg for a in ast.walk(node.args) if isinstance(a, ast.arg)}
    elif isinstance(node, Comprehension):
        inside = list(ast.iter_child_nodes(node))
        own = bound_by(*(loop.target for loop in node.generators))
        yield from (name for name in free_names(node.generators[0].iter, local) if name.id in own)
    elif isinstance(node, ast.ClassDef):
        inside = [child for child in node.body if not isinstance(child, ast.FunctionDef)]
    for child in ast.iter_child_nodes(node):
        yield from free_names(child, local | own if child in inside else local)
        if isinstance(node, ast.ClassDef) and child in inside:
            own |= bound_by(child)


def replace(source: str, edits: Iterable[tuple[ast.expr, str]]) -> str:
    """Puts each new text in place of its node. Nodes that span lines are left alone."""
    lines = source.encode().split(b"\n")  # ast counts columns in bytes
    for node, new in sorted(edits, key=lambda edit: -edit[0].col_offset):
        if node.lineno == node.end_lineno:
            line = lines[node.lineno - 1]
            lines[node.lineno - 1] = (
                line[: node.col_offset] + new.encode() + line[node.end_col_offset :]
            )
    return b"\n".join(lines).decode()


def rename(statement: str, names: Mapping[str, str]) -> str:
    """Renames what one top-level statement defines, and what it reads from outside."""
    if not names:
        return statement
    node = ast.parse(statement).body[0]
    places = list(free_names(node))
    if isinstance(node, Definition):
        keyword, _, _ = statement.split("\n")[node.lineno - 1].partition(f" {node.name}")
        start = len(keyword) + 1
        title = ast.Name(node.name, lineno=node.lineno, end_lineno=node.lineno)
        title.col_offset, title.end_col_offset = start, start + len(node.name.encode())
        places.append(title)
    else:
        targets = (n for n in in_scope([node]) if isinstance(n, ast.Name))
        places += [n for n in targets if isinstance(n.ctx, ast.Store)]
    return replace(statement, ((place, names[place.id]) for place in places if place.id in names))


def first_line(node: ast.stmt) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def text_of(node: ast.stmt, source: str) -> str:
    """A statement, moved to the left margin, with the comments above, inside and at its foot."""
    lines = source.split("\n")
    start, end = first_line(node) - 1, node.end_lineno or node.lineno
    margin = lines[node.lineno - 1][: node.col_offset]
    rest = lines[end - 1].encode()[node.end_col_offset :].strip()
    if margin.strip() or rest[:1] not in (b"", b"#"):  # it shares a line with another statement
        return ast.unparse(node)
    while start and lines[start - 1].startswith(f"{margin}#"):
        start -= 1
    while end < len(lines) and lines[end].startswith((f"{margin} ", f"{margin}\t")):
        if not lines[end].lstrip().startswith("#"):
            break
        end += 1
    return "\n".join(line.removeprefix(margin) for line in lines[start:end])


def render(imports: Iterable[Import], statements: Iterable[str]) -> str:
    """A module's source, with its imports grouped and sorted as a formatter would have them."""
    groups: list[dict[str, list[str]]] = [{}, {}, {}]
    for line in sorted({str(found) for found in imports}, key=lambda s: (s[0] == "f", s)):
        package = line.split()[1].partition(".")[0]
        group = groups[(package != "__future__") + (package not in sys.stdlib_module_names)]
        if line.startswith("from") and " as " not in line:
            start, _, name = line.rpartition(" ")
            group.setdefault(start, []).append(name)
        else:
            group[line] = []
    blocks = [
        "\n".join(f"{start} {', '.join(names)}".rstrip() for start, names in group.items())
        for group in groups
        if group
    ]
    return "\n\n\n".join(filter(None, ["\n\n".join(blocks), *statements])) + "\n"
