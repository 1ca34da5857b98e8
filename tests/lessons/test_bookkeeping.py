import math

import pytest
import torch

from gptcourse.lessons.demos import trained_run
from gptcourse.lessons.sizing import Plan, context_for, fit_to_text, long_enough
from gptcourse.lessons.watching import run_saver, watch
from gptcourse.runs import load_run
from gptcourse.runs.evaluation import Baselines
from gptcourse.work import mine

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


def watched(losses, then=None, save=lambda history: None):
    """Watches a run whose one weight counts the evaluations."""
    model = torch.nn.Linear(1, 1, bias=False)

    def rows():
        for step, (train, val) in enumerate(losses):
            model.weight.data.fill_(step)
            yield step, train, val
        if then:
            raise then

    optimizer = torch.optim.SGD(model.parameters())
    return watch(rows(), model, optimizer, 10, Baselines(4.2, 3.3, 2.5), save), model.weight.item()


def test_an_interrupt_keeps_the_curve_and_the_model():
    assert watched([(4, 4), (3, 3)], then=KeyboardInterrupt) == ([(0, 4, 4), (1, 3, 3)], 1)


@pytest.mark.parametrize("last", [(0.5, 3.0), (math.nan, math.nan)])
def test_a_run_that_gets_worse_ends_with_its_best_weights(last):
    assert watched([(4, 4), (2, 2), last])[1] == 1


def test_a_run_is_saved_on_the_way_only_while_it_improves(monkeypatch):
    monkeypatch.setattr("gptcourse.lessons.watching.SAVE_EVERY", -1)
    saves = []
    watched([(4, 4), (3, 3), (2, 3.5), (2, 2)], save=lambda history: saves.append(history[-1][0]))
    assert saves == [1, 3]


def test_a_saver_updates_its_own_run_and_no_other():
    my, config = mine(), dict(vocab_size=2, n_embd=2, n_head=1, n_layer=1, block_size=2)
    details = dict(config=config, source=my.__source__, text="ab", before="a")
    first, second = (run_saver(my.GPT(**config), **details) for _ in range(2))
    folder = first([(1, 2.0, 2.0)])
    assert first([(1, 2.0, 2.0), (2, 1.0, 1.0)], "ab") == folder != second([(1, 3.0, 3.0)])
    assert len(load_run(folder).history) == 2 and load_run(folder).after == "ab"


def test_a_model_of_another_text_is_not_used(monkeypatch, capsys):
    monkeypatch.setenv("GPTCOURSE_QUICK", "1")
    first = trained_run("ab " * 10 + "c" * 70)
    assert trained_run("ab " * 10 + "c" * 70).folder == first.folder
    second = trained_run("xy " * 10 + "z" * 70)
    assert second.folder != first.folder and second.tokenizer.chars == list(" xyz")
    assert "trained on a different text" in capsys.readouterr().out
