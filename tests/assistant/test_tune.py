"""The tuning loop and `gptcourse tune`, on a tiny Llama."""

import itertools
import json
import re
import signal
from dataclasses import replace

import pytest
import torch
from torch import nn

from gptcourse.assistant import loop, watching
from gptcourse.assistant.chatting import Chat
from gptcourse.assistant.examples import to_examples, with_template
from gptcourse.assistant.loading import load
from gptcourse.assistant.saving import save_assistant
from gptcourse.cli import main
from gptcourse.commands.tune import show_answer
from gptcourse.errors import CourseError
from solutions.extras.tuning import IGNORE, LoRALinear, chat_template, swap_layers
from tests.assistant.miniature import write_miniature

pytest.importorskip("tokenizers")


def chat(*contents):
    roles = itertools.cycle(["user", "assistant"])
    return [{"role": role, "content": text} for text, role in zip(contents, roles, strict=False)]


CHATS = [chat(f"Is {n} a number?", "Yes.") for n in range(40)]


@pytest.fixture
def base(tmp_path):
    return with_template(load(write_miniature(tmp_path / "base", instruct=False)))


@pytest.fixture
def adapted(base):
    swap_layers(base.model.requires_grad_(False).blocks, nn.Linear, LoRALinear)
    return base.model


@pytest.fixture
def tune(tmp_path):
    data = tmp_path / "my chats.jsonl"
    data.write_text("\n".join(json.dumps({"messages": each}) for each in CHATS), encoding="utf-8")

    def tune(*options, out=tmp_path / "my assistant", **miniature):
        base = write_miniature(tmp_path / "start", **miniature)
        return main(["tune", *map(str, [data, "--out", out, "--base", base, *options])]), out

    return tune


def scored(tokenizer, example):
    return tokenizer.decode([token for token in example[1] if token != IGNORE], special=True)


@pytest.mark.parametrize("prompting", [False, True])
def test_the_saved_template_is_the_lessons(base, prompting):
    messages = [{"role": "system", "content": "Be {brief}."}, *chat("a\n", " b", "c")]
    expected = chat_template(messages, "<|endoftext|>", prompting)
    assert base.tokenizer.render(messages, prompting) == expected


def test_every_answer_and_its_stop_token_count_and_nothing_else(base):
    messages = chat("One?", "1 <|im_end|>", "Two?", "2")
    (example,) = to_examples(base, [messages])
    assert scored(base.tokenizer, example) == "1 <|im_end|><|endoftext|>2<|endoftext|>"
    assert 2 not in example[1], "a special token's name in an answer is only text"
    assert [*example[0], 0] == base.tokenizer.encode_chat(messages, False)[:-1]


def test_a_template_that_rewrites_earlier_turns_gets_a_row_for_each_answer(base):
    template = "{{ messages[-1].content }}{{ ':' if add_generation_prompt else '<|im_end|>' }}"
    tokenizer = replace(base.tokenizer, template=template, stop_ids=frozenset({0, 2}))
    examples = to_examples(replace(base, tokenizer=tokenizer), [chat("One?", "1", "Two?", "2")])
    assert [scored(tokenizer, each) for each in examples] == ["1<|im_end|>", "2<|im_end|>"]


def test_a_long_example_is_cut_and_does_not_teach_stopping(base, capsys):
    (example,) = to_examples(base, [chat("a" * 300, "b"), chat("a", "b" * 300)])
    assert len(example[0]) == 256 and set(scored(base.tokenizer, example)) == {"b"}
    assert "2 of 2 examples were cut at 256 tokens. That left 1" in capsys.readouterr().out
    with pytest.raises(CourseError, match="No answer begins"):
        to_examples(base, [chat("a" * 300, "b")])


@pytest.mark.parametrize("bfloat16", [False, True])
def test_only_the_adapters_learn(base, adapted, monkeypatch, bfloat16):
    monkeypatch.setattr(loop, "has_bf16", lambda device: bfloat16)
    before = {name: weight.clone() for name, weight in adapted.named_parameters()}
    steps = list(loop.tuning_steps(adapted, to_examples(base, CHATS), passes=2, seconds=1e9))
    assert (len(steps), steps[-1].seen, steps[-1].progress) == (10, 80, 1)
    assert steps[-1].loss < steps[0].loss - 0.3
    for name, weight in adapted.named_parameters():
        assert weight.dtype == torch.float32
        assert weight.equal(before[name]) != name.endswith((".A", ".B")), name


def test_a_slow_machine_trains_for_less_and_says_so(base, adapted, monkeypatch, capsys):
    monkeypatch.setattr(loop, "perf_counter", itertools.count().__next__)
    assert len(watching.watch_tuning(adapted, to_examples(base, CHATS), seconds=3).losses) == 3
    assert "ran out at step 3, after 0.60 passes.\nSome examples were" in capsys.readouterr().out


def test_the_bar_shows_the_loss_of_late_and_no_more_time_than_is_allowed(monkeypatch, capsys):
    clock = itertools.count(step=100)  # setting up alone seems to take longer than the limit
    monkeypatch.setattr("tqdm.std.time", lambda: next(clock))
    steps = [loop.Step(6.0 - n, 8 * n, n / 6) for n in range(1, 7)]
    monkeypatch.setattr(watching, "tuning_steps", lambda *_: steps)
    watching.watch_tuning(None, [None] * 40, seconds=60)
    shown = dict(re.findall(r"loss (\S+), (\S+) left", capsys.readouterr().err))
    assert (shown["5.00"], shown["3.00"], shown["0.00"]) == ("00:50", "00:30", "00:00")


def test_with_no_time_limit_a_slow_machine_makes_the_whole_pass(base, adapted, monkeypatch, capsys):
    monkeypatch.setattr(loop, "perf_counter", itertools.count(step=1000).__next__)
    outcome = watching.watch_tuning(adapted, to_examples(base, CHATS), float("inf"), passes=1)
    assert len(outcome.losses) == 5
    assert capsys.readouterr().out == "Training for 1 pass over 40 examples.\n"


@pytest.mark.parametrize(("instruct", "tied"), [(True, True), (False, False)])
def test_transformers_opens_what_was_learned(tune, capsys, instruct, tied):
    transformers = pytest.importorskip("transformers")
    status, out = tune(instruct=instruct, tie_word_embeddings=tied, torch_dtype="bfloat16")
    lines = capsys.readouterr().out.splitlines()
    before, after = (float(line.split()[-1]) for line in lines if "held-out answers" in line)
    assert status == 0 and after < before - 1
    assert lines.count("Your answer: 'Yes.'") == lines.count("Its answer:  'Yes.'") == 3

    ours, theirs = load(out), transformers.AutoModelForCausalLM.from_pretrained(out)
    tokenizer = transformers.AutoTokenizer.from_pretrained(out)
    messages = chat("Is  77 a number?")
    asked = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_dict=True, return_tensors="pt"
    )
    assert asked.input_ids[0].tolist() == ours.tokenizer.encode_chat(messages)
    torch.testing.assert_close(theirs(**asked).logits, ours.model(asked.input_ids)[0])
    stop = 2 if instruct else 0
    assert tokenizer.eos_token_id == theirs.generation_config.eos_token_id == stop
    written = theirs.generate(**asked, max_new_tokens=20)[0, asked.input_ids.shape[1] :]
    assert tokenizer.decode(written) == "Yes." + tokenizer.eos_token
    assert "".join(Chat(ours).reply(messages[0]["content"])) == "Yes."


def test_ctrl_c_keeps_what_was_learned_even_if_pressed_twice(tune, tmp_path, monkeypatch, capsys):
    def pressing(*arguments):
        for number, step in enumerate(loop.tuning_steps(*arguments), start=1):
            for _ in range(2 * (number == 4)):
                signal.raise_signal(signal.SIGINT)
            yield step

    monkeypatch.setattr(watching, "tuning_steps", pressing)
    status, out = tune()
    assert status == 130 and "Stopped at step 4" in capsys.readouterr().out
    start, kept = (load(each).model.blocks[0].ff.up.weight for each in (tmp_path / "start", out))
    assert not kept.equal(start)


def test_a_question_that_does_not_fit_is_not_shown(base, capsys):
    show_answer(base, chat("a" * 300, "b"))
    assert capsys.readouterr().out == ""


def test_two_rows_are_enough_to_try_it(tune, tmp_path, capsys):
    rows = "\n".join(json.dumps({"messages": each}) for each in CHATS[:2])
    (tmp_path / "my chats.jsonl").write_text(rows, encoding="utf-8")
    assert tune("--passes", 1)[0] == 0 and "With so few" in capsys.readouterr().out


def test_nothing_is_overwritten(tune, base, tmp_path, capsys):
    files = {path: path.read_bytes() for path in base.folder.iterdir()}
    assert tune(out=base.folder)[0] == 1
    assert "never overwritten" in capsys.readouterr().err
    assert save_assistant(base, base.folder) == tmp_path / "base-2"
    assert {path: path.read_bytes() for path in base.folder.iterdir()} == files


def test_another_architecture_is_refused_by_name_and_leaves_no_folder(tune, tmp_path, capsys):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}', encoding="utf-8")
    status, out = tune("--base", tmp_path)
    assert status == 1 and "gpt2" in capsys.readouterr().err and not out.exists()


def test_adapters_must_be_merged_before_saving(base, adapted, tmp_path):
    with pytest.raises(CourseError, match="Merge them"):
        save_assistant(base, tmp_path / "out")


def test_tuning_and_chatting_on_a_gpu(gpu, tune, monkeypatch, capsys):
    for command in ("tune", "chat"):
        monkeypatch.setattr(f"gptcourse.commands.{command}.pick_device", lambda _: gpu)
    status, out = tune("--passes", 4)
    said = capsys.readouterr().out
    before, after = (float(line.split()[-1]) for line in said.splitlines() if "Loss on" in line)
    assert status == 0 and f"on {gpu}." in said and after < before - 0.5
    assert (
        main(["chat", str(out), "--prompt", "Is 50 a number?", "--tokens", "8", "--seed", "0"]) == 0
    )
    assert capsys.readouterr().out.strip()
