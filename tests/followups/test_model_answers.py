"""Answers to the KV cache, GPT-2 and speedrun exercises, as learners type them. Model-labelled.

Each right answer is followed by edits to it: the verdict, then pairs of old and new text.
"""

import re
from pathlib import Path

import pytest
import torch

from gptcourse import checks
from gptcourse.catalog import exercises
from gptcourse.tutor import check
from gptcourse.work import mine
from gptcourse.work.modules import reference, run_source
from solutions.generation import generate
from solutions.model import GPT

IMPORTS = """
import math, torch
from torch import nn
from torch.nn import functional as F
from solutions.batching import next_token_loss
from solutions.generation import sample_next
from solutions.extras.batched import *
from solutions.extras.folding import *
from solutions.extras.gpt2 import *
from solutions.extras.modern import delay
"""
# fmt: off
ANSWERS = {
"""def split_heads(x, n_head):
    B, T, C = x.shape
    return x.view(B, T, n_head, C // n_head).permute(0, 2, 1, 3)
""": [
    ("M-split-view", "T, n_head, C // n_head).permute(0, 2, 1, 3)", "n_head, T, -1)"),
    ("M-split-order", "n_head, C // n_head).permute(0, 2, 1, 3)", "-1, n_head).permute(0,3,1,2)"),
],
"""def join_heads(x):
    return x.transpose(1, 2).reshape(x.shape[0], x.shape[2], -1)
""": [
    ("M-merge-view", ".transpose(1, 2)", ""),
    ("M-merge-order", "transpose(1, 2)", "permute(0, 2, 3, 1)"),
],
"""class KVCache:
    def __init__(self, block_size):
        self.ks, self.vs = [], []
    @property
    def length(self):
        return sum(k.shape[2] for k in self.ks)
    def extend(self, k, v):
        self.ks.append(k)
        self.vs.append(v)
        return torch.cat(self.ks, dim=2), torch.cat(self.vs, dim=2)
""": [
    ("V-overwrite", "ks.append(k)", "ks = [k]", "vs.append(v)", "vs = [v]"),
    ("V-order", "vs.append(v)", "vs.insert(0, v)"),
    ("V-axis", "dim=2", "dim=1"),
    ("V-pos-offset", "sum(k.shape[2] for k in self.ks)", "len(self.ks)"),
    ("V-not-reset", "block_size)", "block_size, ks=[], vs=[])", "= [], []", "= ks, vs"),
],
"""class KVCache:
    def __init__(self, block_size):
        self.size, self.length, self.kv = block_size, 0, None
    def extend(self, k, v):
        if self.kv is None:
            self.kv = torch.zeros(2, *k.shape[:2], self.size, k.shape[3])
        start = self.length
        self.length += k.shape[2]
        self.kv[..., start:self.length, :] = torch.stack([k, v])
        return self.kv[..., :self.length, :].unbind()
""": [
    ("V-omit-self", " :self.length", " :start"),
    ("V-unwritten", "[..., :self.length, :]", ""),
],
"""def future_mask(q, k):
    T, S = q.shape[-2], k.shape[-2]
    seen = torch.ones(S, S).tril()[-T:]
    return torch.zeros(T, S).masked_fill(seen == 0, float("-inf"))
""": [
    ("V-causal-flag", "[-T:]", "[:T]"),
    ("V-chunk-mask", "tril()", "tril(1)"),
    ("V-omit-self", "tril()", "tril(-1)"),
    ("V-mask-flipped", "== 0", "== 1"),
    ("V-prefill-unmasked", ".tril()", ""),
    ("X-dtype", "return torch", "return seen == 0 # "),
],
"""def attend(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, future_mask(q, k))
""": [
    ("right", "F.scaled", "(q @ k.mT / q.shape[-1] ** 0.5 + future_mask(q, k)).softmax(-1) @ v #"),
    ("V-causal-flag", "future_mask(q, k)", "is_causal=True"),
    ("V-prefill-unmasked", "future_mask(q, k)", "is_causal=q.shape == k.shape"),
    ("V-chunk-mask", "future_mask(q, k)", "future_mask(q, q)"),
    ("V-scale", "k))", "k), scale=1)"),
],
"""class BatchedAttention(nn.Module):
    def __init__(self, n_embd, n_head, qkv_bias=False, bias=True):
        super().__init__()
        self.n_head = n_head
        self.qkv = nn.Linear(n_embd, 3 * n_embd, bias=qkv_bias)
        self.proj = nn.Linear(n_embd, n_embd, bias=bias)
    def forward(self, x, cache=None):
        q, k, v = [split_heads(t, self.n_head) for t in self.qkv(x).chunk(3, -1)]
        if cache:
            k, v = cache.extend(k, v)
        return self.proj(join_heads(attend(q, k, v)))
""": [
    ("V-qkv-order", "q, k, v =", "k, q, v ="),
    ("V-qkv-by-head", "= [split", "= split_heads(self.qkv(x), self.n_head).chunk(3, -1) # "),
    ("V-bias", ", bias=qkv_bias", ""),
    ("M-no-proj", "return self.proj", "return "),
    ("V-unused", "k, v = cache", "cache"),
    ("V-unused", "if cache:", "if cache and cache.length:"),
    ("V-refeed", "extend(k, v)", "extend(k, v)[0], cache.extend(k, v)[1]"),
],
"""def fold_heads(sa):
    layers = [h.query for h in sa.heads] + [h.key for h in sa.heads] + [h.value for h in sa.heads]
    biased = layers[0].bias is not None
    new = BatchedAttention(sa.proj.in_features, len(sa.heads), biased)
    new.qkv.weight.data = torch.cat([layer.weight for layer in layers])
    if biased:
        new.qkv.bias.data = torch.cat([layer.bias for layer in layers])
    new.proj.load_state_dict(sa.proj.state_dict())
    return new
""": [
    ("V-qkv-order", "[h.query", "[ h.key", "[h.key", "[h.query"),
    ("V-qkv-by-head", "= [h.q", "= [x for h in sa.heads for x in (h.query, h.key, h.value)] #"),
    ("V-new-layer", "proj.load_state_dict(sa.proj.state_dict())", "proj.weight = sa.proj.weight"),
    ("V-bias", "if biased", "if False"),
    ("V-axis", "weight for layer in layers]", "weight for layer in layers], dim=1"),
],
"""class FoldedBlock(nn.Module):
    def __init__(self, block):
        super().__init__()
        self.sa, self.ff = fold_heads(block.sa), block.ff
        self.ln1, self.ln2 = block.ln1, block.ln2
    def forward(self, x, cache=None):
        x = x + self.sa(self.ln1(x), cache=cache)
        return x + self.ff(self.ln2(x))
""": [
    ("V-unused", ", cache=cache", ""),
    ("X-missing-part", "self.ff =", "self.mlp ="),
    ("X-changes-input", "self.sa, self.ff =", "block.sa, _ = self.sa, self.ff ="),
],
"""class FoldedGPT(nn.Module):
    def __init__(self, model):
        super().__init__()
        for name in ["block_size", "tok_emb", "pos_emb", "ln_f", "head"]:
            setattr(self, name, getattr(model, name))
        self.blocks = nn.ModuleList([FoldedBlock(b) for b in model.blocks])
    def new_caches(self):
        return [KVCache(self.block_size) for _ in self.blocks]
    def forward(self, idx, targets=None, caches=None):
        start = 0 if caches is None else caches[-1].length
        x = self.tok_emb(idx) + self.pos_emb(torch.arange(idx.shape[1]) + start)
        for block, cache in zip(self.blocks, caches or [None] * len(self.blocks)):
            x = block(x, cache)
        logits = self.head(self.ln_f(x))
        return logits, None if targets is None else next_token_loss(logits, targets)
""": [
    ("V-pos-zero", " + start", ""),
    ("V-pos-offset", "caches[-1].length", "max(0, caches[-1].length - 1)"),
    ("V-shared-layers", " for _ in self.blocks]", "] * len(self.blocks)"),
    ("V-shared-layers", "block(x, cache)", "block(x, caches and caches[0])"),
    ("V-unused", "block(x, cache)", "block(x)"),
    ("V-not-reset", "    def new_caches(self):\n        return [", "        self.caches = [",
     "    def forward", "    def new_caches(self): return self.caches\n    def forward"),
    ("P-plain-list", "nn.ModuleList", ""),
],
"""def stream(model, idx, max_new_tokens, temperature=1.0, top_k=None):
    caches = model.new_caches()
    new = idx[:, -model.block_size:]
    for _ in range(max_new_tokens):
        if caches[0].length == model.block_size:
            caches, new = model.new_caches(), idx[:, -model.block_size // 2:]
        logits, _ = model(new, caches=caches)
        new = sample_next(logits[:, -1], temperature, top_k)
        idx = torch.cat([idx, new], dim=1)
        yield new
""": [
    ("right", " // 2", ""),
    ("right", "    for _", "    for t in new.split(1, 1)[:-1]: model(t, caches=caches)\n    for _",
     "    for _", "    new = new[:, -1:]\n    for _"),
    ("V-refeed", "model(new", "model(idx"),
    ("V-unused", "model(new, caches=caches)", "model(idx)"),
    ("V-unused", "model(new, caches=caches)", "model(idx, caches=model.new_caches())"),
    ("V-slide", "== model.block_size", "> model.block_size"),
    ("V-slide", "caches, new = model", "for c in caches: c.length -= 1 #"),
    ("V-context", "caches, new = model", "caches = model.new_caches() #"),
    ("V-not-reset", "caches = model.new_caches()\n",
     "caches = model.kept = getattr(model, 'kept', None) or model.new_caches()\n"),
    ("V-sampling", "[:, -1], temperature, top_k", "[:, -1], temperature"),
    ("V-sampling", "[:, -1]", "[:, 0]"),
    ("V-count", "range(max_new_tokens)", "range(max_new_tokens - 1)"),
    ("X-type", "yield new", "return new"),
],
"""def linear_from(weight, bias=None):
    layer = nn.Linear(*weight.shape, bias=False)
    layer.weight.data = weight.t()
    layer.bias = None if bias is None else nn.Parameter(bias)
    return layer
""": [
    ("W-transposed", ".t()", ""),
    ("W-transposed", ".t()", ".reshape(layer.weight.shape)"),
    ("W-bias", "layer.bias =", "_ ="),
    ("W-copied", ".t()", ".t().clone()"),
],
"""def load_attention(sa, weights):
    n = len(sa.heads)
    ws, bs = weights["c_attn.weight"].chunk(3, 1), weights["c_attn.bias"].chunk(3)
    for j, name in enumerate(["query", "key", "value"]):
        for i, head in enumerate(sa.heads):
            setattr(head, name, linear_from(ws[j].chunk(n, 1)[i], bs[j].chunk(n)[i]))
    sa.proj = linear_from(weights["c_proj.weight"], weights["c_proj.bias"])
""": [
    ("W-qkv-order", '"query", "key"', '"key", "query"'),
    ("W-qkv-by-head", "(3, 1)", "(n, 1)", "(3)", "(n)", "[j].chunk(n", "[i].chunk(3",
     ")[i]", ")[j]"),
    ("W-bias", ", bs[j].chunk(n)[i]", ""),
    ("W-transposed", '"c_proj.weight"]', '"c_proj.weight"].T'),
    ("W-shape", "(n, 1)[i]", "(n, 1)[i].T"),
    ("W-not-loaded", "sa.proj =", "proj ="),
],
"""def load_block(block, weights):
    def both(name):
        return weights[name + ".weight"], weights[name + ".bias"]
    block.ln1 = norm_from(*both("ln_1"))
    block.ln2 = norm_from(*both("ln_2"))
    load_attention(block.sa, section(weights, "attn."))
    up, down = linear_from(*both("mlp.c_fc")), linear_from(*both("mlp.c_proj"))
    block.ff.net = nn.Sequential(up, nn.GELU("tanh"), down, nn.Dropout(0.1))
""": [
    ("W-gelu", '"tanh"', ""),
    ("W-activation", 'GELU("tanh")', "ReLU()"),
    ("W-norm", "ln_2", "ln_1"),
],
"""def load_gpt2(model, weights):
    model.tok_emb = nn.Embedding.from_pretrained(weights["wte.weight"], freeze=False)
    model.pos_emb = nn.Embedding.from_pretrained(weights["wpe.weight"][:model.block_size])
    for i in range(len(model.blocks)):
        load_block(model.blocks[i], section(weights, f"h.{i}."))
    model.ln_f.load_state_dict(section(weights, "ln_f."))
    model.head.weight = model.tok_emb.weight
    model.head.bias = None
""": [
    ("W-bias", "model.head.bias = None", ""),
    ("W-untied", "= model.tok_emb.weight", '= nn.Parameter(weights["wte.weight"])'),
    ("W-norm", "model.ln_f.load_state_dict", ""),
    ("W-not-loaded", "range(len", "range(1, len"),
],
"""def stripe_score(maps, distance):
    t = torch.arange(distance, maps.shape[-1])
    return maps[..., t, t - distance].mean(-1)
""": [
    ("W-stripe-side", "t, t - distance", "t - distance, t"),
    ("W-stripe-mean", "mean(-1)", "sum(-1) / maps.shape[-1]"),
    ("W-stripe-distance", "    t =", "    distance -= 1\n    t ="),
],
"""def orthogonalise(updates, steps=5):
    X = updates / (updates.square().sum((1, 2), keepdim=True).sqrt() + 1e-7)
    for _ in range(steps):
        G = X @ X.mT
        X = 3.4445 * X - 4.775 * G @ X + 2.0315 * (G @ G) @ X
    return X
""": [
    ("R-no-norm", "updates / (", "updates # "),
    ("R-norm-stack", "(1, 2), keepdim=True", ""),
    ("R-elementwise", "G @ G", "G ** 2"),
    ("R-stale", "G = X @ X.mT", "G = G if _ else X @ X.mT"),
    ("R-zero", " + 1e-7", ""),
],
"""def rotate(x, cos, sin):
    a, b = x.chunk(2, dim=-1)
    return x * cos + torch.cat([b, a], dim=-1) * sin
""": [
    ("R-sign", "[b, a]", "[-b, a]"),
    ("R-partners", "torch.cat([b, a], dim=-1)", "x.flip(-1)"),
],
"""def delay(x, by):
    out = x.roll(by, 1)
    out[:, :by] = 0
    return out
""": [
    ("right", "return out", "return F.pad(x, (0, 0, by, 0))[:, :x.shape[1]]"),
    ("R-wraps", "out[:, :by] = 0", ""),
    ("R-forward", "roll(by", "roll(-by", ":by]", "-by:]"),
    ("R-axis", "return out", "return F.pad(x, (by, -by))"),
],
"""class TokenShift(nn.Module):
    def __init__(self, n_embd):
        super().__init__()
        rows = [torch.linspace(1, 0, n_embd), torch.linspace(0, 1, n_embd), torch.zeros(n_embd)]
        self.shares = nn.Parameter(torch.stack(rows))
    def forward(self, x):
        return self.shares[0] * x + self.shares[1] * delay(x, 1) + self.shares[2] * delay(x, 2)
""": [
    ("R-delays", "delay(x, 2)", "delay(x, 1)"),
    ("R-shares", "nn.Parameter", ""),
],
}
# fmt: on
CASES = [(source, edit) for source, edits in ANSWERS.items() for edit in [("right",), *edits]]
RIGHT = {re.search(r" (\w+)", source)[1]: source for source in ANSWERS}


@pytest.mark.parametrize(("source", "edit"), CASES, ids=lambda part: str(part)[:24])
def test_each_answer_gets_its_verdict(source, edit):
    label, *changes = edit
    name = re.search(r" (\w+)", source)[1]
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in source
        source = source.replace(old, new)
    verdict = checks.judge(name, getattr(run_source(IMPORTS + source), name))
    assert (verdict.diagnosis or next(iter(verdict.notes), "right")) == label, verdict.message


def test_each_diagnosis_is_tested_and_documented():
    folder = Path(checks.__file__).parent / "extras"
    modules = [folder / f"{name}.py" for name in ("batched", "folding", "gpt2", "speedrun")]
    ids = {i for m in modules for i in re.findall(r'"([A-Z]-[a-z-]+)"', m.read_text("utf-8"))}
    assert ids == {edit[0] for _, edit in CASES} - {"right"}
    page = (Path(__file__).parents[2] / "docs" / "diagnoses.md").read_text("utf-8")
    assert [each for each in ids if f"`{each}`" not in page] == []


@pytest.mark.parametrize("name", RIGHT)
def test_the_reference_passes_and_the_stub_is_open(name):
    for seed in range(3):
        assert checks.judge(name, reference(name), seed) == checks.Verdict("passed")
    stub = run_source(f"from {exercises()[name].module} import *\n{exercises()[name].stub}")
    assert checks.judge(name, getattr(stub, name)).state == "open"


def test_answers_that_use_each_other_are_saved_and_run(tmp_path, monkeypatch, capsys):
    (tmp_path / "their_cells.py").write_text(IMPORTS + "\n".join(RIGHT.values()), "utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    cells = __import__("their_cells")
    for name in RIGHT:
        check(getattr(cells, name))
    assert capsys.readouterr().out.count("Saved.") == len(RIGHT)
    my = mine()
    assert not any(getattr(my, name) is reference(name) for name in RIGHT)
    torch.manual_seed(0)
    model, prompt = GPT(11, 12, 3, 2, 8).eval(), torch.tensor([[1, 2]])
    written = torch.cat([prompt, *my.stream(my.FoldedGPT(model), prompt, 7, 0)], dim=1)
    assert written.equal(generate(model, prompt, 7, 0))
    folded = my.FoldedGPT(model)
    assert type(folded.blocks[0].sa) is my.BatchedAttention
    assert type(folded.new_caches()[0]) is my.KVCache
