import json

import pytest
import torch

from gptcourse.errors import CourseError
from gptcourse.lessons.watching import run_saver
from gptcourse.runs import load_run, save_run, validation_loss
from gptcourse.runs.choosing import best_first, newest_first, saved_runs
from gptcourse.runs.sampling import cacheable, write
from gptcourse.settings import work_folder
from gptcourse.text import text_hash
from gptcourse.work import mine
from gptcourse.work.modules import run_source
from solutions.generation import generate
from solutions.model import GPT

TEXT = "to be, or\r\nnot to bé"
CONFIG = dict(vocab_size=len(set(TEXT)), n_embd=8, n_head=2, n_layer=1, block_size=8)
IDX = torch.arange(8)[None]


def saved(old="", new="", text=TEXT, **where):
    """A model and its folder, from the reference's code with one thing changed."""
    source = mine(quiet=True).__source__
    assert old in source
    source = source.replace(old, new)
    model = run_source(source).GPT(**CONFIG).eval()
    notes = dict(history=[(0, 3.0, 3.1), (5, 2.0, 2.1)], before="é\r\n", after="b")
    return model, save_run(model, config=CONFIG, source=source, text=text, **notes, **where)


def test_a_reference_run_opens_without_the_work_folder(tmp_path):
    model, folder = saved(folder=tmp_path / "run")
    run = load_run(folder)
    assert not work_folder().exists() and not run.model.training
    assert torch.equal(run.model(IDX)[0], model(IDX)[0])
    assert (run.before, run.history[-1]) == ("é\r\n", (5, 2.0, 2.1))
    assert run.tokenizer.decode(run.encode(TEXT)[0]) == TEXT
    with pytest.raises(CourseError, match="never overwritten"):
        saved(folder=folder)


def test_a_learners_run_keeps_its_code_and_never_takes_it_from_the_folder():
    model, folder = saved("nn.GELU()", "nn.Tanh()")
    assert torch.equal(load_run(folder).model(IDX)[0], model(IDX)[0])
    (source,) = (work_folder() / "sources").iterdir()
    source.rename(folder / source.name)
    with pytest.raises(CourseError, match="code that trained this model is missing"):
        load_run(folder)


def test_runs_are_found_by_age_and_by_text(capsys):
    assert newest_first() == []
    first, second, damaged = saved()[1], saved(text=TEXT * 2)[1], saved()[1]
    (damaged / "run.json").write_text("{")
    assert newest_first() == [damaged, second, first]
    assert best_first(saved_runs(), text_hash(TEXT)) == [first]
    assert f"{damaged} is damaged" in capsys.readouterr().out
    assert best_first(saved_runs(), text_hash("another text")) == []


def test_the_record_describes_the_weights_and_not_the_curve():
    model, folder = saved()
    run = load_run(folder)
    assert run.record.val_loss == pytest.approx(validation_loss(model, run.encode(TEXT[18:])[0]))
    assert run.record.step == 5 and run.record.val_loss != 2.1


def test_runs_are_ranked_by_their_weights_and_not_by_their_curves():
    def save(bias, claim):
        model = GPT(**CONFIG)
        model.head.bias.data[-1] = bias  # for "é", which is all that validation asks
        details = dict(config=CONFIG, source=mine().__source__, text=TEXT, before="", after="")
        return save_run(model, history=[(1, claim, claim)], **details)

    good, poor = save(5, claim=4.0), save(-5, claim=1.0)
    assert best_first(saved_runs(), text_hash(TEXT)) == [good, poor]


def test_a_compiled_model_is_saved_as_the_model_that_it_wraps():
    model = GPT(**CONFIG).eval()
    details = dict(config=CONFIG, source=mine().__source__, text=TEXT, before="", after="")
    folder = save_run(torch.compile(model, backend="eager"), history=[], **details)
    assert torch.equal(load_run(folder).model(IDX)[0], model(IDX)[0])


@pytest.mark.parametrize("change", ["vocabulary", "layer", "function"])
def test_a_model_that_would_not_open_is_refused_before_it_trains(change):
    config = CONFIG | {"vocab_size": 99} if change == "vocabulary" else CONFIG
    model = GPT(**config)
    if change == "layer":
        model.head = torch.nn.Linear(8, CONFIG["vocab_size"], bias=False)
    if change == "function":
        model.blocks[0].ff.net[1] = torch.nn.Softplus()
    with pytest.raises(CourseError, match="can't be saved"):
        run_saver(model, config=config, source=mine().__source__, text=TEXT, before="")
    assert newest_first() == []


def edit(**changes):
    return lambda raw: json.dumps(json.loads(raw) | changes).encode()


@pytest.mark.parametrize(
    "name, damage, cause",
    [
        ("model.safetensors", lambda raw: raw[:-9], "damaged"),
        ("model.safetensors", lambda raw: raw[:-1] + bytes([raw[-1] ^ 1]), "checksum"),
        ("run.json", lambda raw: raw[:50], "damaged"),
        ("run.json", lambda raw: b"[]", "damaged"),
        ("run.json", edit(format=3), "newer format"),
        ("run.json", edit(history=[[0, "a", "b"]]), "damaged"),
        ("run.json", edit(config=CONFIG | {"n_embd": 10**6}), "edited: n_embd was 8"),
        ("run.json", edit(vocabulary="ab"), "vocabulary"),
        ("run.json", edit(config=CONFIG | {"n_layer": 2}), "edited: n_layer was 1"),
        ("run.json", edit(model="mine", source="../../gpt"), "edited: model was 'classic'"),
    ],
)
def test_a_damaged_run_is_refused_by_name(name, damage, cause):
    _, folder = saved()
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(CourseError, match=cause) as caught:
        load_run(folder)
    assert str(folder) in str(caught.value) and "\n" not in str(caught.value)


@pytest.mark.parametrize(
    "old, new, cached",
    [
        ("nn.GELU()", "nn.Tanh()", True),
        ("x + self.sa(self.ln1(x))", "self.ln1(x + self.sa(x))", False),
        (" / math.sqrt(head_size)", "", False),
        ("self.ln_f", "self.last_norm", False),
    ],
)
def test_a_learners_model_is_cached_only_if_its_logits_agree(old, new, cached):
    run = load_run(saved(old, new)[1])
    assert (cacheable(run.model, CONFIG["vocab_size"]) is not None) == cached
    expected = run.tokenizer.decode(generate(run.model, IDX[:, :2], 6, temperature=0)[0, 2:])
    assert "".join(write(run.model, run.tokenizer, IDX[:, :2], 6, temperature=0)) == expected
