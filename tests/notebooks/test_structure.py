"""The answer key stays short, and imports run one way."""

import ast
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from gptcourse.catalog import STAGES

CHECKOUT = Path(__file__).resolve().parents[2]


def source_of(stage):
    return (CHECKOUT / "solutions" / f"{stage}.py").read_text(encoding="utf-8")


def imports(source):
    """Dotted names, in which `from a import b` is "a.b"."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import would escape these tests"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def imports_in(package):
    for path in (CHECKOUT / package).rglob("*.py"):
        for name in imports(path.read_text(encoding="utf-8")):
            yield path.relative_to(CHECKOUT).with_suffix("").parts, name.split(".")


def lines_of_code(source):
    """Lines that are not blank, a comment or part of a docstring."""
    lines = dict(enumerate(source.splitlines(), start=1))
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            for number in range(node.lineno, node.end_lineno + 1):
                del lines[number]
    return sum(line.strip()[:1] not in ("", "#") for line in lines.values())


def test_the_seven_stages_total_at_most_300_lines_of_code():
    assert lines_of_code('"""Two\nlines."""\n\n# note\nx = (\n    1\n)\n') == 3
    assert sum(lines_of_code(source_of(stage)) for stage in STAGES) <= 300


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_imports_only_torch_the_standard_library_and_earlier_stages(stage):
    earlier = tuple(f"solutions.{name}." for name in STAGES[: STAGES.index(stage)])
    for name in imports(source_of(stage)):
        assert name.split(".")[0] in {"torch", *sys.stdlib_module_names} or name.startswith(earlier)


@pytest.mark.parametrize(
    ("package", "above"),
    [
        ("solutions", {"gptcourse", "helpers", "benchmarks", "tests"}),
        ("gptcourse", {"helpers", "benchmarks", "tests"}),
    ],
)
def test_no_package_imports_one_above_it(package, above):
    assert [(module, name) for module, name in imports_in(package) if name[0] in above] == []


def test_the_parts_of_gptcourse_form_no_cycle():
    needs = defaultdict(set)
    for module, name in imports_in("gptcourse"):
        if name[0] == "gptcourse" and len(name) > 1 and name[1] != module[1]:
            needs[module[1]].add(name[1])
    order = list(TopologicalSorter(needs).static_order())  # raises CycleError, naming the cycle
    assert order.index("checks") < order.index("tutor")


def test_helpers_only_re_exports_and_sets_up_the_threads():
    body = ast.parse((CHECKOUT / "helpers.py").read_text(encoding="utf-8")).body[1:]
    rest = [ast.unparse(node) for node in body if not isinstance(node, ast.ImportFrom)]
    assert rest == ["share_cores_in_notebooks()"]
