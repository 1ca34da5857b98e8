import base64
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional as F

import gptcourse
from gptcourse.cli import main
from gptcourse.page.curve import ACROSS, UP, curve
from gptcourse.page.inside import Inside
from gptcourse.page.making import authors, example
from gptcourse.runs import load_run
from gptcourse.views.attention import attention_maps


def test_it_opens_on_a_word_that_the_model_wrote_twice():
    assert example(SimpleNamespace(after="Apist the Queen, the the Queen")) == "Queen"
    assert example(SimpleNamespace(after="an Apist wrote")) == "Apist"


def test_it_tells_of_the_model_and_nothing_of_the_text_or_the_machine(make_run, tmp_path, capsys):
    run = make_run(tmp_path, "relu", name="{{ me }} & you.txt")
    (out := tmp_path / "my page.html").write_text(
        '<meta name="generator" content="gptcourse page">'
    )
    capsys.readouterr()
    assert main(["page", "--out", str(out)]) == 0
    said = capsys.readouterr()
    assert f"Wrote {out}" in said.out and str(run) in said.out and said.err == ""

    html, record = out.read_text("utf-8"), load_run(run).record
    assert "{{ me }} &amp; you.txt" in html and f"{record.text_length:,}" in html
    assert f"{record.val_loss:.3f}" in html and f"{record.baselines.bigram:.3f}" in html
    assert '<ul class="parts own"><li>FeedForward</li></ul>' in html
    graph = base64.b64decode(re.search(r'id="graph".*?>(.*?)<', html)[1])
    for secret in ("unpublished", "private", tmp_path, Path(gptcourse.__file__).parent, ".py"):
        assert str(secret).encode() not in html.encode() + graph


@pytest.mark.parametrize(
    ("style", "reason"), [("unfaithful", "logits are off by"), ("branches on values", "data-dep")]
)
def test_a_model_that_exports_wrongly_is_refused_with_the_reason(
    make_run, tmp_path, capsys, style, reason
):
    run = make_run(tmp_path, style)
    assert main(["page", str(run), "--out", str(tmp_path / "page.html")]) == 1
    said = capsys.readouterr().err
    assert reason in said and said.count("\n") == 1 and not (tmp_path / "page.html").exists()


@pytest.mark.parametrize(
    ("out", "cause"),
    [("notes.html", "never overwritten"), ("notes.html/a.html", "is a file"), (".", "is a folder")],
)
def test_no_file_of_the_learners_is_replaced(make_run, tmp_path, capsys, out, cause):
    (tmp_path / "notes.html").write_text("mine")
    assert main(["page", str(make_run(tmp_path)), "--out", str(tmp_path / out)]) == 1
    assert cause in capsys.readouterr().err and (tmp_path / "notes.html").read_text() == "mine"


def test_with_no_run_it_says_how_to_make_one(capsys):
    assert main(["page"]) == 1
    assert "gptcourse train" in capsys.readouterr().err


@pytest.mark.parametrize("style", ["reference", "swapped, RMSNorm, fixed length"])
@torch.no_grad()
def test_the_lens_and_the_attention_are_the_models_own(make_run, tmp_path, style):
    model, ids = load_run(make_run(tmp_path, style)).model, torch.arange(9)[None]
    logits, lens, attention = Inside(model)(F.pad(ids, (0, 3)), torch.tensor([8]))
    torch.testing.assert_close(logits, model(ids)[0][0, -1])
    x = model.tok_emb(ids) + model.pos_emb.weight[:9]
    for i, block in enumerate(model.blocks):
        torch.testing.assert_close(lens[i], model.head(model.ln_f(x))[0, -1])
        rows = torch.stack(attention_maps(model, ids[0].tolist(), block))[:, -1]
        torch.testing.assert_close(attention[i], F.pad(rows, (0, 3)))
        x = block(x)


def test_the_fast_models_attention_explains_what_its_kernel_returns(
    make_run, tmp_path, monkeypatch
):
    model = load_run(make_run(tmp_path, "fast")).model
    calls, kernel = [], F.scaled_dot_product_attention

    def watched(q, k, v, *args, **kwargs):
        calls.append((v, kernel(q, k, v, *args, **kwargs)))
        return calls[-1][1]

    monkeypatch.setattr(F, "scaled_dot_product_attention", watched)
    _, _, attention = Inside(model)(torch.arange(9)[None], torch.tensor([5]))
    for weights, (v, output) in zip(attention, calls, strict=True):
        torch.testing.assert_close((weights[:, None] @ v[0])[:, 0], output[0, :, 5])


def test_an_answer_written_after_the_training_is_not_claimed(make_run, answer, tmp_path):
    run = load_run(make_run(tmp_path, "relu"))
    answer("tied, tanh GELU, fused")
    own, given = authors(run)
    assert own == ["FeedForward"] and {"Head", "GPT"} <= set(given)


def test_the_curve_spans_its_axes_and_leaves_out_what_diverged():
    drawn = curve([(0, 4.0, 4.0), (50, 1.0, 2.5), (60, float("nan"), float("inf"))], bigram=2.5)
    assert drawn["training"] == f"{ACROSS[0]:.1f},{UP[1]:.1f} {ACROSS[1]:.1f},{UP[0]:.1f}"
    assert drawn["bigram"] == sum(UP) / 2
    assert curve([(0, 4.0, 4.0)], None) is None
