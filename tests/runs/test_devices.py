"""GPUs of each kind, as far as a machine can stand in for them, and CUDA where there is one."""

import dataclasses
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import nbformat
import pytest
import torch

from gptcourse.cli import main
from gptcourse.commands import sample, train
from gptcourse.errors import CourseError
from gptcourse.lessons import watching
from gptcourse.lessons.demos import quick_train, sample_text
from gptcourse.runs import devices, load_run, pick_device, placing, starting, team
from gptcourse.runs.choosing import newest_first
from gptcourse.runs.plan import Plan, Request
from gptcourse.work import mine
from gptcourse.work.assembly import reference_part
from gptcourse.work.parts import save_part

NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "06_training.ipynb"
GLOBAL = 'device = "cuda" if torch.cuda.is_available() else "cpu"\n\n\ndef '
# For each kind, the exercise, and the edits that make the reference answer one of that kind.
BOUND = {
    "a mask with no device": ("causal_softmax", {", device=scores.device": ""}),
    "a global device": ("embed", {"idx.device": "device", "def ": GLOBAL}),
    "a literal cpu": ("embed", {"idx.device": '"cpu"'}),
    "a stored device": (
        "GPT",
        {
            "self.block_size = block_size": 'self.block_size, self.device = block_size, "cpu"',
            "embed(idx,": "embed(idx.to(self.device),",
        },
    ),
    "a batch made on the CPU": (
        "get_batch",
        {"data[positions],": "torch.tensor(data[positions].tolist()),"},
    ),
    "a batch sent to a GPU of its own": (
        "get_batch",
        {"data[positions],": 'data[positions].to("cuda"),'},
    ),
    "a step that moves its batch": ("train_step", {"model(x, y)": "model(x.cpu(), y.cpu())"}),
}


def save_edited(name, edits):
    part = "from __future__ import annotations\n" + reference_part(name)
    for old, new in edits.items():
        assert old in part
        part = part.replace(old, new)
    save_part(name, part)


@pytest.fixture
def gpu(gpu, monkeypatch):
    for module in (placing, train, sample):
        monkeypatch.setattr(module, "pick_device", lambda name=None: torch.device(name or gpu))
    return gpu


@pytest.fixture
def real_run(text_file, monkeypatch):
    """Runs notebook 6's own cells, on a plan cut to a few steps. Returns their variables."""
    monkeypatch.setenv("GPTCOURSE_TEXT", str(text_file))
    monkeypatch.setattr(watching, "show", lambda *_, **__: None)
    cells = {cell.id: cell.source for cell in nbformat.read(NOTEBOOK, as_version=4).cells}

    def cut(plan, *_, **__):
        model = plan.model | dict(n_layer=1, n_head=1, n_embd=8, block_size=16)
        loop = dict(steps=12, batch_size=4, eval_every=12, eval_iters=1)
        return dataclasses.replace(plan, model=model, loop=loop)

    def run(edit=lambda source: source):
        names = {}
        exec(cells["intro-2"], names)
        names |= {"fit_to_text": cut, "plot_lines": lambda *_, **__: None}
        for cell in ("intro-4", "the-real-run-2", "the-real-run-4", "the-real-run-6"):
            exec(edit(cells[cell]), names)
        return SimpleNamespace(**names)

    return run


def assert_learned():
    record = load_run(newest_first()[0]).record
    assert record.step == 12 and record.val_loss < record.history[0][2] - 0.1


def test_the_reference_trains_on_the_gpu(gpu, real_run, capsys):
    assert next(real_run().model.parameters()).device == gpu
    assert "CPU" not in capsys.readouterr().out
    assert_learned()


def test_the_learner_can_choose_the_cpu(gpu, real_run):
    notebook = real_run(lambda source: source.replace("DEVICE = None", 'DEVICE = "cpu"'))
    assert next(notebook.model.parameters()).is_cpu


@pytest.mark.parametrize("kind", BOUND)
def test_notebook_6_goes_on_on_the_cpu_and_names_the_part(gpu, real_run, capsys, kind):
    save_edited(*BOUND[kind])
    assert next(real_run().model.parameters()).is_cpu
    assert f"Your {BOUND[kind][0]} can't run on the GPU" in capsys.readouterr().out
    assert_learned()


def test_a_sampler_that_needs_the_cpu_leaves_the_training_on_the_gpu(gpu, real_run, capsys):
    save_edited("sample_next", {"logits / temperature": "logits / torch.full((1,), temperature)"})
    assert next(real_run().model.parameters()).device == gpu
    assert "Your sample_next can't" in capsys.readouterr().out
    assert len(load_run(newest_first()[0]).after) > 100


def test_the_lessons_demonstrations_survive_every_kind_at_once():
    for name, edits in BOUND.values():
        save_edited(name, edits)
    my, text = mine(), "abcd" * 50
    tokenizer, model = my.CharTokenizer(text), my.GPT(4, 8, 1, 1, 4, 0.0)
    losses = quick_train(model, torch.tensor(tokenizer.encode(text)), 4, steps=30, lr=0.03)
    assert losses[-1] < 0.2 and len(sample_text(model, tokenizer, "a", 9)) == 10


@pytest.mark.parametrize(
    "kind, bound", [("a literal cpu", True), ("a batch made on the CPU", False)]
)
def test_the_commands_use_the_gpu_unless_the_model_cannot(gpu, text_file, capsys, kind, bound):
    save_edited(*BOUND[kind])
    assert main(["train", str(text_file), "--steps", "2", "--model", "mine"]) == 0
    said = capsys.readouterr().out
    assert f"on {'cpu' if bound else gpu}." in said and said.count("Your embed can't") == bound
    assert main(["sample", "--device", str(gpu), "--tokens", "5"]) == 0
    assert len(capsys.readouterr().out) == 5


def test_a_gpu_that_is_reported_but_unusable(monkeypatch, capsys):
    def ones(*shape, device):
        if device.type == "mps":
            raise RuntimeError("MPS backend out of memory (MPS allocated: 0 bytes).\nAnd so on.")
        return torch.zeros(shape)

    monkeypatch.setattr(torch, "ones", ones)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("mps"))
    assert pick_device() == torch.device("cpu")
    assert capsys.readouterr().out.count("\n") == 1
    with pytest.raises(CourseError, match=r"\(mps\) can't be used"):
        pick_device("mps")


@pytest.mark.parametrize("major, expected", [(7, False), (8, True)], ids=["T4", "A100"])
def test_bfloat16_is_not_emulated(monkeypatch, major, expected):
    monkeypatch.setattr(torch.version, "cuda", "12.6")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(major=major))
    assert devices.has_bf16(torch.device("cuda")) is expected


def test_a_torch_that_says_nothing_of_the_cpu_gets_float32(monkeypatch):
    for name in ("_is_avx512_bf16_supported", "get_capabilities"):
        monkeypatch.delattr(torch.cpu, name, raising=False)
    assert not devices.has_bf16(torch.device("cpu"))


def test_a_macs_plan_follows_its_measured_speed(monkeypatch):
    def plan(speed):
        monkeypatch.setattr(starting, "measure_speed", lambda *_: speed)
        monkeypatch.setattr(starting, "Stepper", Mock())
        details = "ab" * 500_000, {}, ["a", "b"], team.Team(torch.device("mps"))
        return Plan(**starting.start_run(None, Request(seconds=30), *details)[1].training["plan"])

    slow, fast = plan(3e11), plan(1e13)
    assert slow.n_embd < fast.n_embd
    assert slow.batch_size * slow.block_size <= 4096 < fast.batch_size * fast.block_size


def test_several_processes_on_a_mac_keep_to_the_cpu_and_leave_together(monkeypatch):
    backends, ending = [], []
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(torch.distributed, "init_process_group", backends.append)
    monkeypatch.setattr(torch.distributed, "get_rank", lambda: 0)
    monkeypatch.setattr(torch.distributed, "barrier", lambda: ending.append("wait"))
    monkeypatch.setattr(torch.distributed, "destroy_process_group", lambda: ending.append("leave"))
    with team.join_team(torch.device("mps")) as joined:
        assert (backends, joined.device.type) == (["gloo"], "cpu")
    assert ending == ["wait", "leave"]
