"""Packing a batch spares work, and changes neither its loss nor its gradients."""

import itertools
import random

import pytest
import torch
from torch.nn.functional import cross_entropy

from gptcourse.assistant import loop
from gptcourse.assistant.batches import Packed, random_batches
from gptcourse.runs.devices import CPU
from solutions.extras.llama import Llama, LlamaSizes
from solutions.extras.tuning import IGNORE, LoRALinear, answer_loss, answer_targets, swap_layers


@pytest.fixture
def model():
    torch.manual_seed(0)
    return Llama(LlamaSizes(3, 16, 16, n_head=4, n_kv_head=2, n_layer=2, block_size=32))


def alike_examples(seed):
    """Of so few tokens that many start alike. One comes twice, and one has two answers."""
    rng = random.Random(seed)
    parts = [rng.choices(range(3), k=rng.randint(1, 5)) for _ in range(12)]
    batch = [answer_targets(*pair) for pair in zip(parts[:6], parts[6:], strict=True)]
    return [*batch, batch[0], (batch[1][0] + batch[2][0], batch[1][1] + batch[2][1])]


def test_batches_hold_each_example_once_within_the_limits():
    rng = random.Random(0)
    examples = [([n] * rng.choice([5, 9, 9, 9, 9, 500, 1024]), [n]) for n in range(600)]
    made = random_batches(examples, rng)
    assert sorted(itertools.chain(*made)) == examples
    lengths = [[len(x) for x, _ in batch] for batch in made]
    assert max(map(len, lengths)) == 8 and max(map(sum, lengths)) == 1024
    assert max(len(each) * max(each) ** 2 for each in lengths) == 1024**2


def test_a_common_start_is_there_once_and_every_target_is_kept():
    packed = Packed([answer_targets([7] * 40 + [n], [n] * n) for n in range(1, 5)], CPU)
    assert len(packed.idx) == 56, "40 shared, 10 others, and the rounding"
    assert packed.targets[packed.targets != IGNORE].tolist() == [1, 2, 2, 3, 3, 3, 4, 4, 4, 4]


@pytest.mark.parametrize("seed", range(5))
def test_packing_changes_neither_loss_nor_gradients(model, seed, monkeypatch):
    batch = alike_examples(seed)
    logits = torch.cat([model(torch.tensor([x]))[0][0] for x, _ in batch])
    apart = cross_entropy(logits, torch.tensor([target for _, y in batch for target in y]))
    assert loop.mean_loss(model, batch * 3) == pytest.approx(apart.item(), abs=0.02)
    monkeypatch.setattr(loop, "has_bf16", lambda device: False)
    together, weights = loop.PackedLoss(model, answer_loss)(batch), list(model.parameters())
    torch.testing.assert_close(
        *((loss, *torch.autograd.grad(loss, weights)) for loss in (together, apart))
    )


def test_the_loop_runs_a_learners_own_adapter_and_loss(model):
    calls = []

    class Mine(LoRALinear):
        def forward(self, x):
            calls.append("adapter")
            return x @ (self.base.weight + self.scale * self.B @ self.A).T

    def my_loss(*given):
        calls.append("loss")
        return answer_loss(*given)

    swap_layers(model.requires_grad_(False).blocks, torch.nn.Linear, Mine)
    list(loop.tuning_steps(model, alike_examples(0), 1, 1e9, my_loss))
    assert calls == ["adapter"] * 14 + ["loss"]
    assert model.blocks[0].sa.key.B.any()


def test_the_first_step_moves_b_at_its_own_rate(model):
    swap_layers(model.requires_grad_(False).blocks, torch.nn.Linear, LoRALinear)
    next(loop.tuning_steps(model, alike_examples(0), 1, 1e9))
    moved = model.blocks[0].ff.up.B.abs().max().item()
    assert moved == pytest.approx(loop.B_RATE / loop.WARM_UP, rel=0.01)
