"""Pages in a real browser, with the runtime served from its npm package."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

import pytest
import torch
from playwright.sync_api import expect

from benchmarks.browser import chromium, serve_runtime
from gptcourse.page.inside import Inside
from gptcourse.page.making import page
from gptcourse.page.runtime import CDN, FILES
from gptcourse.runs import load_run
from solutions.generation import generate, keep_top_k

pytestmark = pytest.mark.browser
PATIENCE = 60_000  # milliseconds
NAME = "&lt;i&gt; {{ me }}.txt"


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE)
    with chromium() as browser:
        yield browser


@pytest.fixture
def tab(browser):
    tab, errors = browser.new_page(), []
    tab.set_default_timeout(PATIENCE)
    tab.on("pageerror", lambda error: errors.append(error))
    serve_runtime(tab.context)
    yield tab
    tab.close()
    assert errors == []


@pytest.fixture
def site(tmp_path):
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    )
    threading.Thread(target=server.serve_forever).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="module")
def made(make_run, tmp_path_factory):
    """The address of one page, and its run."""
    folder = tmp_path_factory.mktemp("page")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GPTCOURSE_WORK", str(folder / "work"))
        run = make_run(folder, name=NAME)
        page(folder / "page.html", run)
        return (folder / "page.html").as_uri(), load_run(run)


def written(tab, address=None, **link):
    """The text, once the page has finished with it."""
    if address:
        tab.goto("about:blank")
        tab.goto(f"{address}#{urlencode(link)}" if link else address)
    expect(tab.locator("#output")).to_have_attribute("aria-busy", "false")
    return tab.locator("#output").text_content()


def greedy(run, prompt, tokens):
    return run.tokenizer.decode(generate(run.model, run.encode(prompt), tokens, 0)[0].tolist())


@pytest.mark.parametrize(
    ("style", "chinese", "kind"),
    [
        ("reference", False, "classic"),
        ("fast", False, "fast"),
        ("tied, tanh GELU, fused", False, "mine"),
        ("swapped, RMSNorm, fixed length", False, "mine"),
        ("relu", True, "mine"),
    ],
)
def test_it_computes_what_pytorch_does(tab, site, make_run, tmp_path, style, chinese, kind):
    run = load_run(make_run(tmp_path, style, chinese))
    assert run.record.model == kind
    page(tmp_path / "index.html", run.folder)
    prompt = run.record.vocabulary[-2:]  # the last of them takes two of JavaScript's characters
    for address in ((tmp_path / "index.html").as_uri(), site):
        text = written(tab, address, prompt=prompt, temperature=0, tokens=30)
        assert text == greedy(run, prompt, 30)
        for length in (1, 2, 3, 9, 16, 40):
            ids = torch.randint(run.tokenizer.vocab_size, (length,))
            seen = ids[None, -run.model.block_size :]
            _, lens, attention = Inside(run.model)(seen, torch.tensor([seen.shape[1] - 1]))
            got = tab.evaluate(
                """async (ids) => {
                    const { logits, depths, attention } = await predict(ids);
                    const list = (values) => values.map ? Array.from(values, list) : values;
                    return list([logits, depths.slice(0, -1), attention]);
                }""",
                ids.tolist(),
            )
            expected = [run.model(seen)[0][0, -1], lens, attention]
            torch.testing.assert_close(
                [*map(torch.tensor, got)], expected, atol=1e-3, rtol=0, check_dtype=False
            )


def test_it_opens_on_an_example_and_fetches_only_the_runtime(tab, made):
    fetched = []
    tab.context.on("request", lambda request: fetched.append(request.url))
    text = written(tab, made[0])
    assert text.startswith("diary") and len(text) == 405
    assert {url for url in fetched if url.startswith("http")} == {file["url"] for file in FILES}
    assert tab.title() == tab.locator("h1").text_content() == f"A GPT that learned {NAME}"


def test_a_prompt_stays_text(tab, made):
    prompt = "</script><b>a&b+c\n<!-- 🙂"
    assert written(tab, made[0], prompt=prompt, top_k=1, tokens=5) == greedy(made[1], prompt, 5)
    assert tab.locator("#output b").count() == 0


def test_typed_quotation_marks_become_those_of_the_text(tab, made):
    assert written(tab, made[0], prompt="'it's 'a", tokens=0) == "‘it’s ‘a"


def test_with_no_prompt_it_starts_a_line(tab, made):
    assert written(tab, made[0], temperature=0, tokens=8) == greedy(made[1], "\n", 8)[1:]


@pytest.mark.parametrize(
    ("link", "message"),
    [
        ({"prompt": "diary Z"}, "never had “Z”"),
        ({"temperature": -1}, "temperature must be"),
        ({"top_k": 0}, "Top-k must be"),
        ({"tokens": "many"}, "length must be"),
    ],
)
def test_a_bad_link_gets_a_plain_message(tab, made, link, message):
    assert written(tab, made[0], **link) == ""
    expect(tab.locator("#status")).to_contain_text(message)


@pytest.mark.parametrize("fail", [lambda r: r.abort(), lambda r: r.fulfill(body="altered")])
def test_without_the_runtime_it_says_so_and_can_try_again(tab, made, fail):
    tab.route(f"{CDN}*", fail)
    assert written(tab, made[0], prompt="a", tokens=5) == "a"
    expect(tab.locator("#status")).to_contain_text("could not be fetched")
    tab.unroute(f"{CDN}*")
    tab.get_by_role("button", name="Write").click()
    assert len(written(tab)) == 6


def test_it_draws_characters_as_often_as_the_sampler_would(tab, made):
    written(tab, made[0], tokens=0)
    logits = torch.tensor([1.0, 3.0, -1.0, 2.5, 0.0])
    drawn = tab.evaluate(
        """(logits) => {
            const shares = probabilities(logits, 1.5, 3), random = randomNumbers(0);
            return Array.from({ length: 20000 }, () => draw(shares, random()));
        }""",
        logits.tolist(),
    )
    shares = torch.tensor(drawn).bincount(minlength=5) / len(drawn)
    expected = (keep_top_k(logits, 3) / 1.5).softmax(dim=-1)
    torch.testing.assert_close(shares, expected, atol=0.01, rtol=0)


def test_stop_ends_the_writing_and_the_address_writes_the_same_again(tab, made):
    tab.goto(f"{made[0]}#prompt=a&tokens=10000")
    tab.locator("#output span").nth(20).wait_for()
    tab.get_by_role("button", name="Stop").click()
    stopped = written(tab)
    tab.evaluate("predict([0])")  # whatever the model was working on has come back by now
    assert written(tab) == stopped and len(stopped) < 10000

    tab.get_by_label("Prompt").fill("a&b+c ")
    tab.get_by_label("Length", exact=True).fill("40")
    tab.keyboard.press("Enter")
    text = written(tab)
    assert text.startswith("a&b+c ") and len(text) == 46 and written(tab, tab.url) == text


@torch.no_grad()
def test_a_character_is_explained_by_keyboard_alone(tab, made):
    address, run = made
    text = written(tab, address, prompt="diary", temperature=0.5, top_k=3, tokens=30, seed=1)
    while tab.evaluate("document.activeElement.id") != "output":
        tab.keyboard.press("Tab")
    for key in ("Home", "ArrowDown", "ArrowDown", "ArrowRight"):
        tab.keyboard.press(key)
    expect(tab.locator("#output span").nth(21)).to_have_class("chosen")

    ids = run.encode(text)
    logits, _, attention = Inside(run.model)(ids[:, 5:21], torch.tensor([15]))
    chance = (keep_top_k(logits, 3) / 0.5).softmax(dim=-1)[ids[0, 21]]
    expect(tab.locator("#verdict")).to_contain_text(f"a chance of {chance:.0%}")
    expect(tab.locator("#depths th")).to_have_text(["embedding", "block 0", "block 1"])

    while tab.evaluate("document.activeElement.name") != "head":
        tab.keyboard.press("Tab")
    for _ in range(3):  # from the mean to block 1, head 0
        tab.keyboard.press("ArrowRight")
    painted = tab.locator("#output span").evaluate_all(
        "(spans) => spans.map((s) => s.matches('.read') * s.style.getPropertyValue('--share'))"
    )
    expected = [0] * 5 + (attention[1, 0] / attention[1, 0].max()).tolist() + [0] * 14
    assert painted == pytest.approx(expected, abs=2e-3)


def test_a_phone_never_scrolls_sideways(tab, made):
    tab.set_viewport_size({"width": 320, "height": 700})
    written(tab, made[0], tokens=100)
    tab.locator("#output .chosen").wait_for()
    assert tab.evaluate("document.documentElement.scrollWidth") == 320
