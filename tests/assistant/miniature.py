"""A tiny Llama with random weights, as a Hugging Face folder. It needs no download."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

from gptcourse.assistant.download import optional
from gptcourse.assistant.loading import sizes_of
from solutions.extras.llama import Llama, published_name

SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TEMPLATE = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)


def write_miniature(folder: Path, instruct: bool = True, **changes: Any) -> Path:
    """One token for each byte, and SmolLM2's first three. `changes` go into its config.json."""
    folder.mkdir(parents=True, exist_ok=True)
    library, stop = optional("tokenizers"), 2 if instruct else 0
    names = [*SPECIAL, *sorted(library.pre_tokenizers.ByteLevel.alphabet())]
    pieces = library.Tokenizer(library.models.BPE({name: i for i, name in enumerate(names)}, []))
    pieces.pre_tokenizer = library.pre_tokenizers.ByteLevel(add_prefix_space=False)
    pieces.decoder = library.decoders.ByteLevel()
    pieces.add_special_tokens(SPECIAL)
    pieces.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": SPECIAL[stop]}
    settings |= {"chat_template": TEMPLATE} if instruct else {}
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "vocab_size": len(names),
        "hidden_size": 64,
        "intermediate_size": 96,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "num_hidden_layers": 2,
        "max_position_embeddings": 256,
        "rope_theta": 500.0,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": True,
        "bos_token_id": 0,
        "eos_token_id": stop,
    } | changes
    (folder / "tokenizer_config.json").write_text(json.dumps(settings), encoding="utf-8")
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")
    generator, weights = torch.Generator().manual_seed(0), {}
    for name, weight in Llama(sizes_of(config, folder.name)).named_parameters():
        noise = torch.randn(weight.shape, generator=generator) / weight.shape[-1] ** 0.5
        weights[published_name(name)] = noise + (weight.dim() == 1)
    if config["tie_word_embeddings"]:
        del weights["lm_head.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder
