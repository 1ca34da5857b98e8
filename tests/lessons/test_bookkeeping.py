import math
import re
import signal
from dataclasses import replace
from pathlib import Path

import nbformat
import pytest
import torch

from gptcourse.lessons import watching
from gptcourse.lessons.demos import trained_run
from gptcourse.lessons.sizing import Plan, context_for, example_phrase, fit_to_text, long_enough
from gptcourse.lessons.watching import run_saver, watch
from gptcourse.runs import load_run
from gptcourse.runs.choosing import newest_first
from gptcourse.runs.evaluation import Baselines
from gptcourse.work import mine

TEXT = "b" + "a" * 99
CONFIG = dict(vocab_size=2, n_embd=2, n_head=1, n_layer=1, block_size=2)
PLAN = Plan(
    model=dict(n_layer=3, n_head=3, n_embd=96, block_size=64),
    adamw={},
    loop=dict(steps=2000, batch_size=32, eval_every=125, eval_iters=8),
)


def test_a_long_text_keeps_the_plan(capsys):
    assert fit_to_text(PLAN, range(900_000), range(100_000)) == PLAN
    assert long_enough(range(900_000), "to spell")
    assert not capsys.readouterr().out


def test_a_short_text_shrinks_the_plan_and_says_so(capsys):
    plan = fit_to_text(PLAN, range(1309), range(146))
    assert plan.model["block_size"] < 64 and plan.model["n_embd"] < 96 and plan.loop["steps"] < 2000
    assert not long_enough(range(1309), "to spell")
    said = capsys.readouterr().out
    assert "context shrinks" in said and "2 blocks" in said and "no fault of your code" in said


def test_the_context_fits_the_shortest_text_allowed():
    assert 8 <= context_for(range(50), wanted=256) < 50


def test_an_edit_to_the_plan_is_kept():
    larger = replace(PLAN, model=PLAN.model | {"n_layer": 4})
    assert fit_to_text(larger, range(18_000), range(2000)).model == larger.model
    longer = replace(PLAN, loop=PLAN.loop | {"steps": 3000})
    assert fit_to_text(longer, range(18_000), range(2000)).loop == longer.loop


def test_the_notebooks_own_plan_counts_as_unedited():
    notebook = nbformat.read(Path(__file__).parents[2] / "notebooks" / "06_training.ipynb", 4)
    (cell,) = (cell for cell in notebook.cells if "laptop = Plan(" in cell.source)
    laptop = eval(re.search(r"laptop = (Plan\(.*?\n\))", cell.source, re.DOTALL)[1])
    fitted = fit_to_text(laptop, range(18_000), range(2000))
    assert fitted.model["n_embd"] < laptop.model["n_embd"]
    assert all(fitted.loop[name] < laptop.loop[name] for name in ("steps", "eval_every"))


def test_a_recipe_gives_the_schedule_by_its_corners():
    def factor(step):
        return min(step / 100, 1, (2000 - step) / 500)

    schedule = PLAN.recipe(factor)["schedule"]
    assert schedule == [[0, 0], [100, 1], [1500, 1], [1999, 1 / 500]]


def watched(skills, then=None, every=1):
    """Watches a model whose skill, at each step, is how sure it is of the "a" that always comes."""
    model = mine().GPT(**CONFIG)
    model.head.weight.data.zero_()
    optimizer = torch.optim.SGD(model.parameters())

    def rows():
        for step, skill in enumerate(skills):
            model.head.bias.data = torch.tensor([skill, 0.0])
            if step:
                optimizer.step()
            if step % every == 0:
                yield step, loss_at(skill), loss_at(skill)
        if then:
            then()

    save = run_saver(model, config=CONFIG, source=mine().__source__, text=TEXT, before="a")
    history = watch(rows(), model, optimizer, 10, Baselines(4.2, 3.3, 2.5), save)
    run = load_run(save.folder)
    assert run.history[:2] == history[:2] and torch.equal(run.model.head.bias, model.head.bias)
    return run


def loss_at(skill):
    return math.log(1 + math.exp(-skill))


def click_stop():
    signal.raise_signal(signal.SIGINT)


def test_a_stop_between_evaluations_saves_and_describes_the_present_weights():
    record = watched([0, 1, 2], then=click_stop, every=10).record
    assert (record.step, record.estimated) == (2, False)
    assert [step for step, _, _ in record.history] == [0, 2]
    assert record.val_loss == record.history[-1][2] == pytest.approx(loss_at(2))


@pytest.mark.parametrize("fussy", [False, True])
def test_only_training_steps_get_mixed_precision_and_only_if_the_code_takes_it(monkeypatch, fussy):
    class Model(torch.nn.Linear):
        def forward(self, x):
            y = super().forward(x)
            return torch.lerp(y, x, 0.5) if fussy else y  # lerp can't mix two types

    monkeypatch.setattr("gptcourse.runs.devices.has_bf16", lambda device: True)
    model, x = Model(4, 4), torch.ones(2, 4)
    with watching.quick_steps(model, n_embd=96):
        assert model(x).dtype == (torch.float32 if fussy else torch.bfloat16)
        with torch.no_grad():
            assert model(x).dtype == torch.float32
    assert model(x).dtype == model.weight.dtype == torch.float32


def test_the_example_phrase_is_not_a_title_in_capitals():
    text = "THE QUICK BROWN FOX JUMPS\nThe quick brown fox jumps over\n"
    assert example_phrase(text) == "The quick brown fox "


@pytest.mark.parametrize("last", [1.5, math.nan])
@pytest.mark.parametrize("every", [1, 2])
def test_a_run_that_gets_worse_saves_and_describes_its_best_weights(last, every):
    record = watched([0, 1, 2, last], every=every).record
    assert (record.step, record.val_loss) == (2, pytest.approx(loss_at(2)))


@pytest.mark.parametrize("where", ["validation_loss", "sample_text"])
def test_a_second_click_on_stop_loses_nothing(monkeypatch, where):
    real = getattr(watching, where)
    monkeypatch.setattr(watching, where, lambda *a, **k: click_stop() or real(*a, **k))
    run = watched([0, 1, 2], then=click_stop, every=10)
    assert run.record.step == 2 and run.after
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_crash_still_saves_what_was_learned():
    with pytest.raises(ZeroDivisionError):
        watched([0, 1], then=lambda: 1 / 0)
    assert load_run(newest_first()[0]).record.step == 1


def test_a_run_is_saved_on_the_way_only_while_it_improves(monkeypatch):
    monkeypatch.setattr(watching, "SAVE_EVERY", -1)
    on_the_way = []
    watched([0, 2, 1], then=lambda: on_the_way.append(load_run(newest_first()[0]).record.step))
    assert on_the_way == [1] and len(newest_first()) == 1


def test_after_a_restart_the_newest_or_the_best_run_opens(capsys):
    best, newest, damaged = (watched([0, skill]).folder for skill in (3, 1, 4))
    weights = damaged / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"oops")
    assert (trained_run(TEXT).folder, trained_run(TEXT, newest=True).folder) == (best, newest)
    assert f"{damaged} is damaged" in capsys.readouterr().out


def test_a_model_of_another_text_is_not_used(monkeypatch, capsys):
    monkeypatch.setenv("GPTCOURSE_QUICK", "1")
    first = trained_run("ab " * 10 + "c" * 70)
    assert trained_run("ab " * 10 + "c" * 70).folder == first.folder
    second = trained_run("xy " * 10 + "z" * 70)
    assert second.folder != first.folder and second.tokenizer.chars == list(" xyz")
    assert "trained on a different text" in capsys.readouterr().out
