from itertools import product

import pytest

from gptcourse.errors import CourseError
from gptcourse.runs.plan import Request, make_plan

SPEED = 1e11


def test_more_time_buys_a_larger_model_unless_the_text_is_short():
    def width(seconds, n_train):
        return make_plan(Request(seconds=seconds), n_train, 65, SPEED).n_embd

    assert width(4, 10**6) < width(200, 10**6) < width(20_000, 10**8)
    assert width(20_000, 1300) <= width(4, 10**6)


def test_a_plan_for_steps_ignores_the_machines_speed():
    request = Request(steps=500)
    assert make_plan(request, 10**6, 65, speed=1) == make_plan(request, 10**6, 65, speed=1e15)


def test_every_plan_fits_its_text_and_its_time():
    budgets = [{"seconds": 0.1}, {"seconds": 180}, {"seconds": 1e6}, {"steps": 1}, {"steps": 10**6}]
    sizes = [{}, {"n_head": 7}, {"n_embd": 50}, {"block_size": 4096}, {"batch_size": 1}]
    for budget, size, n_train, gpu in product(budgets, sizes, [450, 10**4, 10**8], [False, True]):
        plan = make_plan(Request(**budget, **size), n_train, 65, SPEED, gpu)
        assert 1 <= plan.block_size < n_train - plan.held_out and plan.batch_size >= 1
        assert plan.n_embd % (2 * plan.n_head) == 0
        assert (plan.seconds or 0) <= budget.get("seconds", 0)
        assert 0 < plan.muon_rate * plan.weight_decay < 0.1


def test_evaluating_a_huge_text_is_a_small_part_of_the_run():
    plan = make_plan(Request(seconds=10), 10**8, 65, SPEED)
    assert plan.final_tokens <= 250_000 and plan.seconds >= 7.5


def test_sizes_that_cannot_fit_are_named():
    with pytest.raises(CourseError, match=r"--n-embd \(50\).*--n-head \(4\)"):
        make_plan(Request(steps=1, n_embd=50, n_head=4), 10**6, 65)
