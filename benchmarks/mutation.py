"""Makes one small change at a time to each reference answer, and asks its check about it.

    python -m benchmarks.mutation [--sample N] [--seed N] [EXERCISE ...]

A mutant that passes must be listed in mutation_survivors.txt, with the reason why it still meets
its contract. Any other survivor is printed, and the exit status is 1.
"""

import argparse
import ast
import copy
import importlib
import random
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gptcourse.catalog import exercises
from gptcourse.checks import judge
from gptcourse.work.assembly import core_exercises

OPERATORS: dict[type, list[Any]] = {
    ast.Add: [ast.Sub, ast.Mult],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div, ast.Add],
    ast.Div: [ast.Mult, ast.FloorDiv],
    ast.FloorDiv: [ast.Div, ast.Mult],
    ast.Mod: [ast.FloorDiv],
    ast.Pow: [ast.Mult],
    ast.MatMult: [ast.Mult],
    ast.Eq: [ast.NotEq, ast.GtE],
    ast.Lt: [ast.LtE, ast.Gt],
    ast.LtE: [ast.Lt, ast.Gt],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
    ast.Or: [ast.And],
}
CONFUSED = [
    ("key", "query", "value"), ("ln1", "ln2"), ("sa", "ff"), ("tok_emb", "pos_emb"),
    ("triu", "tril"), ("mean", "sum"), ("min", "max"), ("argmax", "argmin"), ("cat", "stack"),
    ("train", "eval"), ("softmax", "log_softmax"), ("cross_entropy", "nll_loss"), ("mT", "T"),
    ("no_grad", "enable_grad"), ("ones", "zeros"), ("sorted", "list"), ("values", "indices"),
]  # fmt: skip


class Mutant(NamedTuple):
    exercise: str
    change: str  # "old line => new line"
    source: str

    def __str__(self) -> str:
        return f"{self.exercise}: {self.change}"


def altered(node: Any, **fields: Any) -> ast.AST:
    result = copy.copy(node)
    vars(result).update(fields)
    return result


def replacements(node: ast.AST, variables: list[str]) -> Iterator[ast.AST]:
    """What this node could be mistyped as."""
    if isinstance(node, ast.stmt):
        yield ast.Pass()
    if isinstance(node, ast.BinOp | ast.BoolOp | ast.AugAssign):
        yield from (altered(node, op=op()) for op in OPERATORS.get(type(node.op), []))
    match node:
        case ast.BinOp(left=left, op=operator, right=right):
            yield from (left, right)
            if not isinstance(operator, ast.Add | ast.Mult):
                yield altered(node, left=right, right=left)
        case ast.UnaryOp(operand=operand):
            yield operand
        case ast.Compare(ops=[op]):
            yield from (altered(node, ops=[other()]) for other in OPERATORS.get(type(op), []))
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield from (ast.Constant(value + 1), ast.Constant(value - 1))
        case ast.Constant(value=""):
            yield ast.Constant(" ")
        case ast.Slice(lower=lower, upper=upper) if lower or upper:
            yield from (ast.Slice(upper, lower), ast.Slice())
        case ast.Name(id=name, ctx=ast.Load()):
            others = variables if name in variables else confused_with(name)
            yield from (ast.Name(other, ast.Load()) for other in others if other != name)
        case ast.Attribute(attr=name):
            yield from (altered(node, attr=other) for other in confused_with(name))
        case ast.Call(func=func, args=args, keywords=keywords):
            for i in range(len(args)):
                yield altered(node, args=args[:i] + args[i + 1 :])
            for i in range(len(args) - 1):
                yield altered(node, args=[*args[:i], args[i + 1], args[i], *args[i + 2 :]])
            for i in range(len(keywords)):
                yield altered(node, keywords=keywords[:i] + keywords[i + 1 :])
            if len(args) == 1 and not isinstance(args[0], ast.Starred):
                yield args[0]
            if isinstance(func, ast.Attribute):
                yield func.value


def confused_with(name: str) -> list[str]:
    return [other for group in CONFUSED if name in group for other in group if other != name]


def nodes_in(node: ast.AST) -> Iterator[ast.AST]:
    """All but the wording of error messages."""
    yield node
    if not isinstance(node, ast.Raise):
        for child in ast.iter_child_nodes(node):
            yield from nodes_in(child)


def with_replaced(node: Any, old: ast.AST, new: ast.AST) -> Any:
    if isinstance(node, list):
        return [with_replaced(item, old, new) for item in node]
    if node is old or not isinstance(node, ast.AST):
        return new if node is old else node
    return altered(node, **{k: with_replaced(v, old, new) for k, v in ast.iter_fields(node)})


def mutants_of(name: str) -> Iterator[Mutant]:
    tree = ast.parse(exercises()[name].answer)
    original = ast.unparse(tree)
    seen = {original}
    for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
        statements = function.body[1:] if ast.get_docstring(function) else function.body
        body = [node for statement in statements for node in nodes_in(statement)]
        stored = [n.id for n in body if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
        variables = sorted({*stored, *(arg.arg for arg in function.args.args)} - {"self", "_"})
        for node in body:
            for new in replacements(node, variables):
                if (source := ast.unparse(with_replaced(tree, node, new))) not in seen:
                    seen.add(source)
                    lines = zip(original.splitlines(), source.splitlines(), strict=False)
                    old, changed = next((a.strip(), b.strip()) for a, b in lines if a != b)
                    yield Mutant(name, f"{old} => {changed}", source)


def all_mutants(names: Sequence[str] = ()) -> list[Mutant]:
    return [mutant for name in names or core_exercises() for mutant in mutants_of(name)]


def survives(mutant: Mutant) -> bool:
    namespace = dict(vars(importlib.import_module(exercises()[mutant.exercise].module)))
    exec(mutant.source, namespace)
    return judge(mutant.exercise, namespace[mutant.exercise]).state == "passed"


def known_survivors() -> dict[str, str]:
    """Each listed mutant, with the kind that its heading gives: "equivalent" or "advice-only"."""
    known, kind = {}, ""
    for line in Path(__file__).with_name("mutation_survivors.txt").read_text("utf-8").splitlines():
        if line.startswith("# "):
            kind = line[2:].partition(":")[0]
        elif line:
            known[line] = kind
    return known


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exercises", nargs="*", help="default: those of the seven stages")
    parser.add_argument("--sample", type=int, help="judge only this many mutants")
    parser.add_argument("--seed", type=int, default=0, help="chooses the sample")
    args = parser.parse_args()
    if unknown := set(args.exercises) - set(exercises()):
        parser.error(f"no exercise is called {', '.join(sorted(unknown))}")
    mutants = all_mutants(args.exercises)
    if args.sample:
        mutants = random.Random(args.seed).sample(mutants, min(args.sample, len(mutants)))
    known, counts = known_survivors(), Counter[str]()
    for mutant in mutants:
        outcome = known.get(str(mutant), "unexplained") if survives(mutant) else "killed"
        counts[outcome] += 1
        if outcome == "unexplained":
            print(mutant, flush=True)
    print(f"{len(mutants)} mutants:", ", ".join(f"{n} {kind}" for kind, n in counts.most_common()))
    return 1 if counts["unexplained"] else 0


if __name__ == "__main__":
    sys.exit(main())
