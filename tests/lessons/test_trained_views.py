"""The pictures and the playground that notebooks 6 and 7 make of a trained model."""

import pytest
import torch

from gptcourse.errors import CourseError
from gptcourse.views import sampling, trained
from solutions.tokenizer import CharTokenizer

TOKENIZER = CharTokenizer("abc \n<>")


@pytest.fixture
def widget(monkeypatch):
    """Opens a view's widget, and returns a function that draws it with some controls moved."""

    def open_it(module, view, *arguments):
        opened = []
        monkeypatch.setattr(module, "explore", lambda draw, **c: opened.extend([draw, c]))
        view(*arguments)
        draw, controls = opened
        return lambda **moved: draw(**{name: c.value for name, c in controls.items()} | moved)

    return open_it


def test_the_map_puts_each_embedding_beside_its_twin_without_covering_it():
    first, noise = torch.randn(2, 20, 64, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        points = trained.flattened(torch.cat([first, 5 * (first + 0.1 * noise)]))
    inches = points / (points.amax(dim=0) - points.amin(dim=0)) * torch.tensor(trained.MAP_SIZE)
    gaps, nearest = torch.cdist(inches, inches).fill_diagonal_(torch.inf).min(dim=1)
    assert nearest.tolist() == [*range(20, 40), *range(20)]
    assert gaps.min() > trained.LABEL_SIZE / 2


def test_the_map_leaves_out_characters_that_training_never_met(monkeypatch):
    shown = []
    monkeypatch.setattr(trained, "show", shown.append)
    data = torch.tensor(TOKENIZER.encode("abc cab"))
    trained.plot_embeddings(torch.randn(TOKENIZER.vocab_size, 8), TOKENIZER, data)
    assert sorted(text.get_text() for text in shown[0].axes[0].texts) == ["a", "b", "c", "␣"]


def test_the_lens_boxes_the_guesses_that_come_true_and_reads_only_what_fits(widget):
    def lens(idx):
        same = 9.0 * torch.nn.functional.one_hot(idx, TOKENIZER.vocab_size)
        return {"repeats": same, "knows": same.roll(-1, dims=1)}

    draw = widget(trained, trained.explore_lens, lens, TOKENIZER, "ccaab\n", 4)
    guesses = [(t.get_text(), bool(t.get_bbox_patch())) for t in draw().axes[0].texts[::2]]
    assert guesses[:4] == [("a", True), ("a", False), ("b", False), ("↵", False)]
    assert guesses[4:] == [("a", True), ("b", True), ("↵", True), ("a", False)]
    assert len(draw(prompt="a").axes[0].texts) == 4


def test_the_lens_gives_a_character_with_a_long_name_a_narrow_mark():
    axes = trained.lens_figure({"": torch.eye(2)[None]}, CharTokenizer("a\u3000"), [1, 0]).axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["①", "a"]
    assert [text.get_text() for text in axes.texts[::2]] == ["a", "①"]
    assert axes.get_xlabel().endswith("① is U+3000")


@pytest.mark.parametrize(
    ("known", "typed", "given"),
    [
        ("‘’“”", """'I can't' ("a")""", "‘I can’t’ (“a”)"),
        ("'\"", "“I can’t”", '"I can\'t"'),
        ("'’", "can't can’t", "can't can’t"),
    ],
)
def test_typed_quotation_marks_become_those_of_the_text(widget, known, typed, given):
    def write(prompt, *args, **settings):
        assert prompt == given
        return "written"

    draw = widget(sampling, sampling.playground, write, CharTokenizer(f"I cant(){known}"), "a")
    assert "written" in draw(prompt=typed)


def test_the_playground_hands_on_its_settings_and_shows_text_as_text(widget):
    def write(prompt, length, seed, temperature, top_k):
        return f"{prompt}|{length} {seed} {temperature} {top_k}"

    draw = widget(sampling, sampling.playground, write, TOKENIZER, "a\nb")
    assert "a\nb|200 0 0.8 None" in draw()
    assert "&lt;b&gt;|50 3 0 1" in draw(prompt="<b>", length=50, seed=3, temperature=0, top_k="1")
    for prompt, message in [("", "Type some text"), ("az", "without an id: z")]:
        with pytest.raises(CourseError, match=message):
            draw(prompt=prompt)
