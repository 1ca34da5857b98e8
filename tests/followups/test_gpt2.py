from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from nbclient import NotebookClient
from safetensors.torch import load_file

from gptcourse.catalog import exercises
from gptcourse.checks.extras.gpt2 import gpt2_logits, miniature_gpt2
from gptcourse.lessons import wiring
from gptcourse.lessons.hub import GPT2, gpt2_file
from gptcourse.teaching.notebooks import lessons
from gptcourse.work.assembly import assemble
from gptcourse.work.modules import run_source
from solutions.extras.cached import stream
from solutions.extras.folding import FoldedGPT
from solutions.extras.gpt2 import load_gpt2
from solutions.model import GPT

CHECKOUT = Path(__file__).resolve().parents[2]
MASK = "self.register_buffer('mask', torch.ones(block_size, block_size).tril())"
WEIGHTS = "causal_weights(self.query(x), self.key(x))"
MASKED = "(self.query(x) @ self.key(x).mT / self.key.out_features**0.5).masked_fill("
MASKED += "self.mask[: x.shape[1], : x.shape[1]] == 0, -math.inf).softmax(-1)"
LOOPED = (
    "for block in self.blocks:\n            x = block(x)\n        logits = self.head(self.ln_f(x))"
)
HEAD = "self.head = nn.Linear(n_embd, vocab_size)"


def gpt_written_with(edits, monkeypatch):
    source = assemble({}).source()
    for old, new in edits.items():
        assert old in source
        source = source.replace(old, new)
    yours = run_source(source).GPT
    monkeypatch.setattr(wiring, "mine", lambda: SimpleNamespace(GPT=yours))
    return yours


@pytest.mark.parametrize(
    "edits",
    [
        {},
        {"nn.GELU()": "nn.ReLU()", ", bias=False": ""},
        {"n_embd, n_embd)": "n_embd, n_embd, bias=False)", "nn.LayerNorm": "nn.RMSNorm"},
        {"self.key = ": f"{MASK}\n        self.key = ", WEIGHTS: MASKED},
        {HEAD: f"{HEAD}\n        self.head.weight = self.tok_emb.weight"},
        {
            "self.ln_f = ": "self.blocks = nn.ModuleList(self.blocks)\n        self.ln_f = ",
            "logits = self.head(self.ln_f(self.blocks(x)))": LOOPED,
        },
    ],
    ids=["reference", "relu-biases", "rms-no-bias", "stored-mask", "tied", "module-list"],
)
def test_it_loads_into_a_gpt_however_it_was_written(edits, monkeypatch):
    yours = gpt_written_with(edits, monkeypatch)
    assert wiring.standard_gpt() is yours
    torch.manual_seed(1)
    (sizes, weights), idx = miniature_gpt2(), torch.randint(13, (2, 8))
    model = yours(**sizes)
    load_gpt2(model, weights)
    assert torch.allclose(model(idx)[0], gpt2_logits(weights, idx, sizes["n_head"]), atol=1e-4)


def test_a_gpt_with_another_layout_is_stood_in_for(monkeypatch, capsys):
    gpt_written_with({WEIGHTS: "causal_weights(self.key(x), self.query(x))"}, monkeypatch)
    assert wiring.standard_gpt() is GPT
    assert "uses the reference's GPT" in capsys.readouterr().out


@torch.no_grad()
def test_logits_and_greedy_text_are_those_of_transformers():
    transformers = pytest.importorskip("transformers")
    if not (file := gpt2_file("model.safetensors")):
        pytest.skip("GPT-2's files can't be fetched")
    weights, model = load_file(file), GPT(50257, 768, 12, 12, 256, dropout=0.0)
    load_gpt2(model, weights)
    theirs = transformers.GPT2LMHeadModel.from_pretrained(GPT2).eval()
    idx = torch.randint(50257, (1, 24), generator=torch.Generator().manual_seed(0))
    expected = theirs(idx).logits
    assert (model(idx)[0] - expected).abs().max() < 1e-3
    assert (gpt2_logits(weights, idx, 12) - expected).abs().max() < 1e-3
    written = torch.cat([idx, *stream(FoldedGPT(model).eval(), idx, 5, temperature=0)], dim=1)
    assert written.equal(theirs.generate(idx, max_new_tokens=5, do_sample=False))


def test_offline_the_notebook_says_what_it_needs_and_runs_to_its_end(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    notebook = lessons(CHECKOUT, lambda exercise: exercise.answer)["extras/gpt2.ipynb"]
    client = NotebookClient(notebook, timeout=300)
    with client.setup_kernel(cwd=str(tmp_path)):
        client.execute(cleanup_kc=False)
        printed = "".join(o.get("text", "") for c in notebook.cells for o in c.get("outputs", []))
        assert printed.count("This part uses GPT-2's") == 1
        assert printed.count("is right.") == sum("gpt2" in e.module for e in exercises().values())
        assert "The checkpoint holds." in printed

        index, download = next(p for p in enumerate(notebook.cells) if "gpt2_file(" in p[1].source)
        download.source = f"%env GPTCOURSE_STRICT=1\n{download.source}"
        with pytest.raises(Exception, match="This part uses GPT-2's"):
            client.execute_cell(download, index)
