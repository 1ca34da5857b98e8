import pytest
import torch
from torch import nn

from solutions.attention import causal_weights
from solutions.extras.batched import attend
from solutions.extras.cached import stream
from solutions.extras.folding import FoldedGPT
from solutions.extras.modern import FastGPT, rotary_angles, rotate, squared_relu
from solutions.extras.muon import orthogonalise
from solutions.generation import generate
from solutions.model import GPT

SIZES = dict(vocab_size=11, n_embd=16, n_head=2, n_layer=3, block_size=12)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def scrambled(model):
    """Layers that start at zero would hide a mistake behind them."""
    for weight in model.parameters():
        nn.init.normal_(weight, std=0.4)
    return model.eval()


def shaped_like_gpt2():
    model = GPT(**SIZES)
    for block in model.blocks:
        block.ff.net[1] = nn.GELU(approximate="tanh")
        for head in block.sa.heads:
            head.query, head.key, head.value = (nn.Linear(16, 8) for _ in range(3))
    model.head.weight = model.tok_emb.weight
    return model


@pytest.fixture(
    params=[lambda: FastGPT(**SIZES, token_bias=True), lambda: GPT(**SIZES), shaped_like_gpt2]
)
def pair(request, seeded):
    """A model, and the one that samples for it."""
    model = scrambled(request.param())
    return model, model if isinstance(model, FastGPT) else FoldedGPT(model).eval()


@pytest.mark.parametrize("dtype, atol", [(torch.float32, 1e-5), (torch.bfloat16, 0.05)])
@pytest.mark.parametrize("queries", [1, 4, 9])
def test_attend_agrees_with_the_lessons(dtype, atol, queries):
    q, k, v = torch.randn(3, 2, 3, 9, 8)
    expected = (causal_weights(q, k) @ v)[:, :, -queries:]
    actual = attend(q[:, :, -queries:].to(dtype), k.to(dtype), v.to(dtype))
    torch.testing.assert_close(actual.float(), expected, atol=atol, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_fast_model_cannot_see_the_future(dtype):
    model, idx = scrambled(FastGPT(**SIZES, token_bias=True)).to(dtype), torch.randint(11, (2, 12))
    for t in range(1, 12):
        changed = torch.cat([idx[:, :t], (idx[:, t:] + 1) % 11], dim=1)
        before, after = model(idx)[0], model(changed)[0]
        assert torch.equal(before[:, :t], after[:, :t])
        assert not torch.equal(before[:, t], after[:, t])


@pytest.mark.parametrize("pieces", [[1] * 12, [5, 1, 4, 2], [12]])
def test_cached_logits_equal_uncached_ones(pair, pieces):
    (model, cached), idx = pair, torch.randint(11, (2, 12))
    caches = cached.new_caches()
    logits = torch.cat([cached(piece, caches=caches)[0] for piece in idx.split(pieces, 1)], 1)
    torch.testing.assert_close(logits, model(idx)[0], atol=1e-4, rtol=1e-4)


def test_within_the_context_the_stream_is_generates_text(pair):
    (model, cached), idx = pair, torch.randint(11, (2, 3))
    torch.manual_seed(1)
    expected = generate(model, idx, 10, temperature=0.9, top_k=5)
    torch.manual_seed(1)
    assert torch.equal(torch.cat([idx, *stream(cached, idx, 10, 0.9, 5)], 1), expected)


def test_a_full_cache_restarts_from_three_quarters_of_the_context(pair):
    (model, cached), idx = pair, torch.randint(11, (4, 30))
    text = torch.cat([idx, *stream(cached, idx, 9, temperature=0)], 1)
    for end, context in zip(range(30, 39), [12, 9, 10, 11, 12, 9, 10, 11, 12], strict=True):
        assert torch.equal(model(text[:, end - context : end])[0][:, -1].argmax(-1), text[:, end])


def test_rotated_scores_depend_on_distance_alone():
    angles = rotary_angles(10, 8)
    q, k = (rotate(x.expand(10, 8), angles.cos(), angles.sin()) for x in torch.randn(2, 8))
    scores = q @ k.T
    torch.testing.assert_close(scores[1:, 1:], scores[:-1, :-1])
    assert scores[:, 0].std() > 0.1


def test_squared_relu_has_the_right_gradient():
    assert squared_relu(torch.tensor([-2.0, 3.0])).tolist() == [0, 9]
    assert torch.autograd.gradcheck(squared_relu, torch.randn(20).double().requires_grad_())


@pytest.mark.parametrize("shape", [(16, 32), (32, 16)])
def test_orthogonalise_agrees_with_torchs_muon(shape):
    gradients = torch.randn(2, *shape)
    for gradient, ours in zip(gradients, orthogonalise(gradients), strict=True):
        weight = nn.Parameter(torch.zeros(shape))
        weight.grad = gradient
        torch.optim.Muon([weight], lr=1, weight_decay=0).step()
        assert torch.cosine_similarity(ours.flatten(), -weight.flatten(), dim=0) > 0.995
        assert 0.6 < torch.linalg.svdvals(ours).min() <= torch.linalg.svdvals(ours).max() < 1.3
