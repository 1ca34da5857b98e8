"""`gptcourse sample`, and its quick layers: split in float32, or with 8 bits in a large model."""

import pytest
import torch
from torch import nn

from gptcourse.cli import main
from gptcourse.runs import layers, sampling, save_run
from gptcourse.runs.layers import Bytes
from gptcourse.work import mine
from gptcourse.work.modules import run_source
from solutions.model import GPT

TEXT = "to be, or not to be’s\n" * 20
CONFIG = dict(vocab_size=len(set(TEXT)), n_embd=192, n_head=2, n_layer=1, block_size=16)
needs_kernel = pytest.mark.skipif(
    not layers.suits_bytes(nn.Linear(1, 32)), reason="torch has no 8-bit kernel for this processor"
)


def built(activation="GELU"):
    """The reference's model and code, or with another activation a learner's."""
    torch.manual_seed(0)
    source = mine(quiet=True).__source__.replace("GELU", activation)
    model = (GPT if activation == "GELU" else run_source(source).GPT)(**CONFIG).eval()
    return model, source


@pytest.fixture
def folder():
    model, source = built()
    return save_run(model, config=CONFIG, source=source, text=TEXT, history=[], before="", after="")


@torch.no_grad()
def error(model, **options):
    """How far the sampler's logits, token by token, are from the model's."""
    quick = sampling.cacheable(model, CONFIG["vocab_size"], **options)
    idx, caches = torch.arange(16)[None] % CONFIG["vocab_size"], quick.new_caches()
    logits = torch.cat([quick(one, caches=caches)[0] for one in idx.split(1, dim=1)], dim=1)
    return (logits - model(idx)[0]).abs().max()


@pytest.mark.parametrize("bias", [True, False])
def test_a_split_layer_computes_what_the_whole_one_does(bias, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 6)
    whole = nn.Linear(5, 9, bias=bias)
    for x in (torch.randn(1, 1, 5), torch.randn(2, 3, 5)):
        torch.testing.assert_close(layers.SplitLinear(whole)(x), whole(x))


@needs_kernel
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("shape", [(5,), (1, 5), (1, 1, 5), (2, 3, 5)])
def test_a_byte_layer_computes_nearly_what_the_whole_one_does(bias, shape):
    torch.manual_seed(0)
    whole, x = nn.Linear(5, 160, bias=bias), torch.randn(shape)
    torch.testing.assert_close(layers.ByteLinear(whole)(x), whole(x), atol=0.02, rtol=0)


@needs_kernel
@pytest.mark.parametrize("activation", ["GELU", "ReLU"])
def test_only_a_large_model_is_rounded_and_it_stays_close(activation, monkeypatch):
    model, _ = built(activation)
    assert error(model) < 1e-5
    monkeypatch.setattr(sampling, "LARGE", 0)
    assert error(model, fp32=True) < 1e-5 < error(model) < 0.01


def test_without_the_kernel_a_large_model_stays_in_float32(monkeypatch):
    monkeypatch.setattr(sampling, "LARGE", 0)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "DEFAULT")
    assert error(built()[0]) < 1e-5


@needs_kernel
def test_the_command_rounds_unless_told_not_to(folder, monkeypatch, capsys):
    rounded = []
    monkeypatch.setattr(sampling, "LARGE", 0)
    monkeypatch.setattr(layers, "Bytes", lambda *given: rounded.append(given) or Bytes(*given))
    words = ["sample", str(folder), "--tokens", "40"]
    assert main([*words, "--fp32"]) == 0 and not rounded
    assert main(words) == 0 and rounded
    assert len(capsys.readouterr().out) == 80


def test_a_typed_apostrophe_becomes_the_texts_own(folder, capsys):
    assert main(["sample", str(folder), "--prompt", "be's", "--tokens", "0"]) == 0
    assert capsys.readouterr().out == "be’s"
