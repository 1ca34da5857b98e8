import ast
import itertools
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.nn.utils import vector_to_parameters

from gptcourse.errors import CourseError
from gptcourse.lessons import race
from gptcourse.teaching.notebooks import lessons
from gptcourse.views import output
from gptcourse.views.cache import explore_cache_mask
from gptcourse.views.heads import explore_heads
from gptcourse.views.race import explore_rotation
from gptcourse.work import mine
from solutions.extras.batched import future_mask
from solutions.extras.bpe import BPETokenizer
from solutions.extras.modern import rotate
from solutions.model import GPT

DATA = torch.arange(400) % 7


def entry(lr):
    return lambda: GPT(7, 8, 1, 0, 4), lambda model: [torch.optim.SGD(model.parameters(), lr)]


def test_each_entry_gets_the_same_time_and_is_compared_with_the_one_before(monkeypatch, capsys):
    monkeypatch.setattr(race, "time", SimpleNamespace(thread_time=itertools.count().__next__))
    threads, track = torch.get_num_threads(), race.Race(DATA, DATA, seconds=30)
    track.start("slow", *entry(0.01))
    track.run("same", *entry(0.01))
    assert "by 0.000, which is within the noise" in capsys.readouterr().out
    track.run("quick", *entry(1.0))
    last = capsys.readouterr().out.splitlines()[-1]
    assert last.startswith("better") and "more than the noise" in last
    assert [result.steps for result in track.results.values()] == [30, 30, 30]
    assert torch.get_num_threads() == threads


def test_a_race_with_no_time_is_refused():
    with pytest.raises(CourseError, match="more than 0 seconds"):
        race.Race(DATA, DATA, seconds=0)


def test_the_notebooks_changes_add_up_to_the_fast_model():
    checkout = Path(__file__).resolve().parents[2]
    notebook = lessons(checkout, lambda exercise: exercise.answer)["extras/speedrun.ipynb"]
    tree = ast.parse("\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code"))
    kinds = ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef
    tree.body = [node for node in tree.body if isinstance(node, kinds)]
    names = dict(my=mine(), MyGPT=GPT, vocab_size=7, C=16, n_head=2, n_layer=2, block_size=8)
    exec(ast.unparse(tree), names)
    models = names["zero_start"](), names["fast"]()  # the last change starts out adding zeros
    for model in models:
        named = model.named_parameters()
        shared = [w for name, w in named if "_emb" not in name or "tok_emb" in name]
        torch.manual_seed(0)
        vector_to_parameters(torch.randn(sum(w.numel() for w in shared)) / 4, shared)
    stepwise, fast = (model(DATA[None, :8])[0] for model in models)
    assert fast.std() > 0.1 and torch.allclose(stepwise, fast, atol=1e-4)


@pytest.mark.parametrize(
    "explore",
    [
        lambda: explore_cache_mask(future_mask),
        lambda: explore_rotation(rotate),
        lambda: explore_heads(GPT(256, 8, 2, 2, 6), BPETokenizer({}), "a $b$ 猫 <i>", 1, 1),
    ],
    ids=["mask", "rotation", "heads"],
)
def test_widgets_draw_at_both_ends_of_each_slider(explore, monkeypatch):
    shown = []
    monkeypatch.setattr(output, "display", lambda *_, **__: None)
    monkeypatch.setattr(output.widgets, "VBox", lambda parts: shown.extend(parts) or parts[-1])
    explore()
    *controls, picture = shown
    for control in reversed(controls):
        if isinstance(control.value, str):
            control.value = ""
            assert "Type a phrase" in picture.value
            continue
        ends = getattr(control, "options", None) or (control.min, control.max)
        control.value = ends[0]
        first = picture.value
        control.value = ends[-1]
        assert picture.value.startswith("<img") and picture.value != first
