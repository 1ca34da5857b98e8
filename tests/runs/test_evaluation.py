import math

import pytest
import torch

from gptcourse.runs import baselines, validation_loss
from solutions.batching import Bigram, bigram_probs
from solutions.model import GPT


@pytest.mark.parametrize("length", [2, 5, 9, 10, 5000])
def test_every_token_counts_once(length):
    torch.manual_seed(0)
    model, data = Bigram(7), torch.randint(7, (length,))
    expected = model(data[None, :-1], data[None, 1:])[1].item()
    assert validation_loss(model, data.to(torch.uint8), 8) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("training", [True, False])
def test_dropout_is_off_and_the_mode_is_restored(training):
    model, data = GPT(7, 8, 2, 1, 8, dropout=0.5).train(training), torch.arange(50) % 7
    assert validation_loss(model, data) == validation_loss(model, data)
    assert model.training == training


def test_an_estimate_reads_little_but_from_the_whole_text():
    model, seen = Bigram(10), []
    model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].flatten()))
    validation_loss(model, torch.arange(10).repeat_interleave(10_000), 50, at_most=1000)
    assert len(torch.cat(seen)) <= 1000 and len(torch.cat(seen).unique()) == 10


def test_baselines_agree_with_the_lessons_counting():
    torch.manual_seed(0)
    train, val = torch.randint(29, (500,)), torch.randint(30, (200,))
    unigram = (train.bincount(minlength=30) + 1) / 530
    expected = (
        math.log(30),
        -unigram[val[1:]].log().mean().item(),
        -bigram_probs(train, 30)[val[:-1], val[1:]].log().mean().item(),
    )
    assert baselines(train.to(torch.uint8), val.to(torch.uint8), 30) == pytest.approx(expected)
