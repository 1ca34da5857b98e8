import itertools
import subprocess
import sys
import time
from functools import partial

import pytest
import torch

from gptcourse.runs import cores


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
    for free in (0, 3.9, 3.0, 0.2, 2.5, 16, 1):
        second(free)
        sharing.adjust()
        seen.append(torch.get_num_threads())
    assert seen == [4, 4, 3, 1, 2, 4, 1]
    sharing.restore()
    assert torch.get_num_threads() == 4


def test_a_notebook_gives_up_threads_only_until_its_cell_ends():
    script = """
import itertools, torch
from IPython import InteractiveShell
from gptcourse.runs import cores
shell, ticks = InteractiveShell.instance(), itertools.count()
cores.EVERY, cores.clocks = -1e12, lambda: (next(ticks), 0.0)  # no core is ever free
torch.set_num_threads(2)
shell.run_cell('''import helpers, torch
optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)])
optimizer.step(), optimizer.step()
during = torch.get_num_threads()''').raise_error()
assert (shell.user_ns["during"], torch.get_num_threads()) == (1, 2)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("budget, during", [(["--seconds", 1], 1), (["--steps", 9], 4)])
def test_only_a_timed_run_gives_up_threads(command, text_file, monkeypatch, budget, during):
    threads, ticks = [4], itertools.count()
    monkeypatch.setattr(cores, "EVERY", -1e12)
    monkeypatch.setattr(cores, "clocks", lambda: (next(ticks), 0.0))
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads[-1])
    monkeypatch.setattr(torch, "set_num_threads", threads.append)
    monkeypatch.setattr(time, "perf_counter", partial(next, itertools.count(step=0.01)))
    assert command("train", text_file, *budget)[0] == 0
    assert (min(threads), threads[-1]) == (during, 4)
