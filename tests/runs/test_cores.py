import itertools
import math
import os
import subprocess
import sys
import time
from functools import partial

import pytest
import torch

from gptcourse import cores
from gptcourse.runs.optimiser import Optimiser
from gptcourse.runs.sampling import write
from solutions.extras.modern import FastGPT
from solutions.tokenizer import CharTokenizer


@pytest.fixture
def second(monkeypatch):
    """Lets a second pass on a machine with four threads, of whose cores some are free."""
    machine = {"now": 0.0, "left": 0.0, "threads": 4}
    monkeypatch.setattr(time, "monotonic", lambda: machine["now"])
    monkeypatch.setattr(cores, "clocks", lambda: (machine["now"], machine["left"]))
    monkeypatch.setattr(torch, "get_num_threads", lambda: machine["threads"])
    monkeypatch.setattr(torch, "set_num_threads", lambda n: machine.update(threads=n))
    return lambda free: machine.update(now=machine["now"] + 1, left=machine["left"] + free)


def test_threads_follow_the_free_cores_and_come_back(second):
    sharing, seen = cores.Cores(), []
    for free in (3.9, 3.0, 0.2, 2.5, 16, 1):
        second(free)
        sharing.adjust()
        seen.append(torch.get_num_threads())
    assert seen == [4, 3, 1, 2, 4, 1]
    sharing.restore()
    assert torch.get_num_threads() == 4


def test_work_inside_other_work_hands_back_the_threads_that_it_found(second):
    sharing = cores.Cores()
    second(3)
    with sharing.sharing():
        second(1)
        assert [torch.get_num_threads() for _ in sharing.shared("ab")] == [1, 1]
        assert torch.get_num_threads() == 3
    assert torch.get_num_threads() == 4


def test_a_notebook_gives_up_threads_as_a_cell_starts_or_trains_and_only_until_it_ends():
    script = """
import math, torch
from IPython import InteractiveShell
from gptcourse import cores
shell, cores.EVERY = InteractiveShell.instance(), math.inf  # so the free cores are as set here
torch.set_num_threads(2)

def threads_after(code):
    shell.run_cell(code + "; during = torch.get_num_threads()").raise_error()
    assert torch.get_num_threads() == 2
    return shell.user_ns["during"]

assert threads_after("import helpers, torch; from gptcourse.cores import cores") == 2
assert threads_after("cores.free = 1; torch.optim.SGD([torch.zeros(1)]).step()") == 1
assert threads_after("pass") == 1
race = "from gptcourse.lessons.race import one_thread\\nwith one_thread(): cores.free = 2"
assert threads_after(race + "; cores.adjust()") == 1
assert threads_after("pass") == 2
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.fixture
def busy(monkeypatch):
    """No core is free. The list has each number of threads that was set."""
    threads = [4]
    monkeypatch.setattr(cores, "EVERY", math.inf)
    monkeypatch.setattr(cores.cores, "free", 0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads[-1])
    monkeypatch.setattr(torch, "set_num_threads", threads.append)
    return threads


@pytest.mark.parametrize("budget, during", [(["--seconds", 1], 1), (["--steps", 9], 4)])
def test_only_a_timed_run_gives_up_threads(command, text_file, busy, monkeypatch, budget, during):
    step, seen = Optimiser.step, []
    monkeypatch.setattr(Optimiser, "step", lambda self: (seen.append(busy[-1]), step(self)))
    monkeypatch.setattr(time, "perf_counter", partial(next, itertools.count(step=0.01)))
    assert command("train", text_file, *budget)[0] == 0
    assert (seen[-1], busy[-1]) == (during, 4)


def test_sampling_gives_up_threads(busy):
    chars = write(FastGPT(2, 8, 1, 1, 4), CharTokenizer("ab"), tokens=2)
    assert [busy[-1] for _ in chars] == [1, 1] and busy[-1] == 4


def test_a_command_shortens_the_spinning_of_threads_before_torch_loads():
    script = "from gptcourse.cli import import_command; import_command('sample')"
    variables = {name: value for name, value in os.environ.items() if name != "GOMP_SPINCOUNT"}
    variables["OMP_DISPLAY_ENV"] = "VERBOSE"
    said = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True).stderr
    if b"GOMP_SPINCOUNT" not in said:
        pytest.skip("this torch has another OpenMP library than GNU's")
    assert b"GOMP_SPINCOUNT = '3000'" in said
