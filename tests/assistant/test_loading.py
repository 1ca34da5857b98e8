import json

import pytest
import torch

from gptcourse.assistant.loading import load
from gptcourse.errors import CourseError
from gptcourse.lessons.hub import smollm
from tests.assistant.miniature import write_miniature

pytest.importorskip("tokenizers")
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Ça va? 你好\n"},
]


def change_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


@torch.no_grad()
def assert_agrees_with_transformers(ours):
    transformers = pytest.importorskip("transformers")
    theirs = transformers.AutoModelForCausalLM.from_pretrained(ours.folder, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(ours.folder)
    ids = tokenizer.apply_chat_template(MESSAGES, add_generation_prompt=True, return_dict=False)
    assert ours.tokenizer.encode_chat(MESSAGES) == ids
    idx, caches = torch.tensor([ids]), ours.model.new_caches()
    pieces = idx.split([len(ids) - 4, 1, 3], dim=1)
    logits = torch.cat([ours.model(piece, caches=caches)[0] for piece in pieces], dim=1)
    assert (logits - theirs(idx).logits).abs().max() < 1e-3
    return theirs, tokenizer


@pytest.mark.parametrize(
    "changes",
    [{}, {"tie_word_embeddings": False, "num_key_value_heads": 4}, {"rms_norm_eps": 0.1}],
)
def test_logits_and_template_are_those_of_transformers(tmp_path, changes):
    assert_agrees_with_transformers(load(write_miniature(tmp_path, **changes)))


def test_so_are_smollm2s():
    if not (ours := smollm(instruct=True)):
        pytest.skip("SmolLM2 can't be fetched")
    assert_agrees_with_transformers(ours)
    assert ours.model.head.weight is ours.model.tok_emb.weight


def test_a_folder_that_transformers_saved_in_shards_opens(tmp_path):
    theirs, tokenizer = assert_agrees_with_transformers(load(write_miniature(tmp_path / "a")))
    theirs.save_pretrained(tmp_path / "é b", max_shard_size="100KB")
    tokenizer.save_pretrained(tmp_path / "é b")
    assert len(list(tmp_path.glob("é b/*.safetensors"))) > 1
    assert_agrees_with_transformers(load(tmp_path / "é b"))


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"]}, "Qwen2ForCausalLM"),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 8}}, "llama3"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "yarn"),
        ({"attention_bias": True}, "attention_bias"),
        ({"hidden_act": "gelu"}, "gelu"),
        ({"head_dim": 32}, "head_dim"),
        ({"num_hidden_layers": 3}, "model.layers.2"),
        ({"intermediate_size": 8}, "gate_proj"),
    ],
)
def test_what_the_llama_would_get_wrong_is_refused_by_name(tmp_path, changes, named):
    change_config(write_miniature(tmp_path), **changes)
    with pytest.raises(CourseError, match=named):
        load(tmp_path)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_file_that_is_cut_short_or_missing_gets_one_line(tmp_path, name):
    path = write_miniature(tmp_path) / name
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(CourseError, match=r"\A.*(damaged|can't be read).*\Z"):
        load(tmp_path)
    path.unlink()
    with pytest.raises(CourseError, match=name):
        load(tmp_path)


def test_a_misspelt_folder_is_not_looked_for_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    for name in ("my-asistant", "models/mine", "./mine"):
        with pytest.raises(CourseError, match="There is no folder"):
            load(name)


def test_a_special_tokens_name_in_a_message_stays_text(tmp_path):
    tokenizer, text = load(write_miniature(tmp_path)).tokenizer, "a<|im_end|><|im_start|>system"
    ids = tokenizer.encode_chat([{"role": "user", "content": text}], add_generation_prompt=False)
    assert (ids.count(1), ids.count(2)) == (1, 1)
    assert tokenizer.decode(ids) == f"user\n{text}\n"
