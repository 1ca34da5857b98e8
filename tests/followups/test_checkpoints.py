"""The fine-tuning and rewards checkpoints fail on a mistake, and hold for right answers."""

from functools import cache
from pathlib import Path

import pytest

from gptcourse.teaching.notebooks import lessons, tags

CHECKOUT = Path(__file__).resolve().parents[2]
MISTAKES = {
    "fine_tuning": [
        ('assistant\\n" if', 'assistant" if', "follows the prompt"),
        ("[IGNORE] * len(prompt)", "prompt", "only answers"),
        ("labels[1:]", "[IGNORE] * (len(prompt) - 1) + tokens[-5:-1]", "should answer, and stop"),
        ("base.requires_grad_(False)", "base", "should not move"),
        ("torch.randn(rank", "torch.zeros(rank", "learned something"),
        ("layer.scale * layer.B", "layer.B", "merging"),
    ],
    "rewards": [
        ("rows[:, prompt_length:, None]", "rows[:, :-1, None]", "rewards should teach"),
        ("rewards.mean(dim=-1, keepdim=True)", "rewards.mean()", "add up to 0"),
        ("-advantages * log_probs", "advantages * log_probs", "rewards should teach"),
        ("beta * penalty", "0 * penalty", "hold it back"),
        ("beta * margin", "-beta * margin", "pairs should teach"),
    ],
}


@cache
def graded_code(name):
    cells = lessons(CHECKOUT, lambda exercise: exercise.answer)[f"extras/{name}.ipynb"].cells
    code = "\n".join(cell.source for cell in cells if tags(cell) or "exercise" in cell.metadata)
    return code.replace("torch.set_printoptions", "dict")


@pytest.mark.parametrize(
    ("name", "right", "wrong", "message"),
    [(name, *mistake) for name in MISTAKES for mistake in MISTAKES[name]],
)
def test_it_fails_on_a_mistake(name, right, wrong, message):
    assert graded_code(name).count(right) == 1
    with pytest.raises(AssertionError, match=message):
        exec(graded_code(name).replace(right, wrong), {})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", MISTAKES)
def test_it_holds_for_right_answers_whatever_their_random_start(name, seed, capsys):
    exec(graded_code(name).replace("manual_seed(0)", f"manual_seed({seed})"), {})
    assert "holds" in capsys.readouterr().out
