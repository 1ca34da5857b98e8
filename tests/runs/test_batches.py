import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gptcourse.runs.batches import APART, Reader


@given(st.integers(1, 70), st.integers(1, 400), st.integers(1, 9), st.integers(0, 2**32), st.data())
def test_every_window_is_a_stretch_of_the_text(block_size, extra, batch_size, seed, data):
    reader = Reader(torch.arange(block_size + extra), block_size, batch_size, seed)
    context, step = data.draw(st.integers(1, block_size)), data.draw(st.integers(0, 10**9))
    x, y = reader.batch(step, context)
    assert x.shape == (batch_size * (block_size // context), context)
    assert torch.equal(x, x[:, :1] + torch.arange(context)) and torch.equal(y, x + 1)


@pytest.mark.parametrize("context", [16, 4])
def test_a_pass_reads_nothing_twice_and_the_next_cuts_elsewhere(context):
    steps = 8 * APART
    reader = Reader(torch.arange(16 * (2 * steps + 1) + 5), 16, 2, seed=7)
    first, second = (
        torch.cat([reader.batch(step, context)[0] for step in range(start, start + steps)])
        for start in (0, steps)
    )
    assert first.unique().numel() == first.numel() == second.unique().numel()
    assert first[0, 0] % 16 != second[0, 0] % 16


def test_a_batch_comes_from_all_over_the_text():
    x, _ = Reader(torch.arange(100_000), 64, 16, seed=0).batch(5, 64)
    assert len((x[:, 0] // 20_000).unique()) == 5
