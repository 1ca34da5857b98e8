import re
import time
from pathlib import Path

import pytest
import torch

from gptcourse.checks import judge
from gptcourse.errors import CourseError
from gptcourse.lessons import hunts
from gptcourse.teaching.refresh import committed
from gptcourse.text import embedded_text
from gptcourse.views.clock import Clock, reading
from gptcourse.work.modules import run_source
from solutions.block import MultiHead
from solutions.extras.interview import causal_multi_head_attention

NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "extras" / "interview.ipynb"
FAULTS = [
    "D-backwards",
    "G-double-softmax",
    "H-no-mask",
    "S-first-position",
    "O-no-zero",
    "E-last-only",
    "K-one-residual",
    "P-plain-list",
    "M-merge-view",
    "F-act-last",
]


def test_it_computes_what_multi_head_does():
    torch.manual_seed(0)
    sa, x = MultiHead(3, 12, 7, dropout=0.0), torch.randn(2, 5, 12)
    matrices = [
        torch.cat([getattr(head, name).weight for head in sa.heads]).T
        for name in ("query", "key", "value")
    ]
    out = causal_multi_head_attention(x, *matrices, sa.proj.weight.T, 3)
    assert torch.allclose(out + sa.proj.bias, sa(x), atol=1e-6)
    with pytest.raises(ValueError, match="multiple of n_head"):
        causal_multi_head_attention(x, *matrices, sa.proj.weight.T, 5)


def hunt(number):
    """The hunt's part, as set and as its folded answer repairs it, from the committed notebook."""
    if not (notebook := committed(NOTEBOOK)):
        pytest.skip("this copy is not a git checkout")
    cells = {cell.id: cell.source for cell in notebook.cells}
    faulty, name, suspect = re.fullmatch(
        r"(.*)bench.investigate\((\w+)=(\w+)\)", cells[f"hunt-{number}-2"], re.DOTALL
    ).groups()
    diff = cells[f"hunt-{number}-3"].split("```")[1]
    old, new = ("".join(re.findall(rf"^[{sign}](.*\n)", diff, re.MULTILINE)) for sign in "-+")
    assert faulty.count(old) == 1
    modules = [run_source(f"{cells['intro-2']}\n{s}") for s in (faulty, faulty.replace(old, new))]
    return name, *(getattr(module, suspect) for module in modules)


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.setenv("GPTCOURSE_QUICK", "1")
    return hunts.Bench(embedded_text()[:40_000])


@pytest.mark.parametrize(("number", "fault"), list(enumerate(FAULTS, start=1)))
def test_a_hunt_has_one_silent_fault_and_its_answer_repairs_it(number, fault, bench):
    name, faulty, repaired = hunt(number)
    assert judge(name, faulty).diagnosis == fault
    assert bench.run({name: faulty}) != bench.sound
    assert judge(name, repaired).state == "passed"
    assert bench.run({name: repaired}).losses == pytest.approx(bench.sound.losses, abs=1e-2)


def test_the_bench_says_whether_a_part_is_repaired_and_folds_the_cause(bench, monkeypatch):
    shown = []
    monkeypatch.setattr(hunts, "display", lambda page: shown.append(page.data))
    name, faulty, repaired = hunt(2)
    bench.investigate(**{name: faulty})
    bench.investigate(**{name: repaired})
    open_part, _, folded = shown[0].partition("<details>")
    assert "still has a fault" in open_part and "softmax" not in open_part and "softmax" in folded
    assert "Repaired" in shown[1]
    with pytest.raises(CourseError, match="one exercise"):
        bench.investigate(head=faulty)


def test_the_clock_ticks_in_the_background_until_it_is_stopped():
    clock = Clock(minutes=15)
    clock.button.value = True
    clock.started -= 1000
    while "over" not in clock.label.value and clock.ticker.is_alive():
        time.sleep(0.05)
    assert clock.bar.bar_style == "warning"
    clock.button.value = False
    assert not clock.ticker.is_alive()
    assert reading(61, 900) == "1:01 used, 13:59 left"
    with pytest.raises(CourseError):
        Clock(minutes=0)
