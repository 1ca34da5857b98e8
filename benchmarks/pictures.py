"""Draws the README's picture from a real check, a real page and a real tuning."""

import argparse
import base64
import json
import sys
from pathlib import Path

from jinja2 import Template
from playwright.sync_api import Browser

from benchmarks.browser import BUILD, chromium, serve_runtime
from benchmarks.tuning import orders
from gptcourse.assistant.chatting import Chat
from gptcourse.assistant.loading import INSTRUCT, load
from gptcourse.checks import judge
from gptcourse.cli import main as gptcourse
from gptcourse.settings import work_folder
from gptcourse.tutor import CheckFailed
from gptcourse.work.modules import run_source

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "overview.png"
WRONG_ANSWER = """\
def causal_softmax(scores):
    ones = torch.ones_like(scores)
    future = ones.triu(1).bool()
    return scores.masked_fill(
        future, -torch.inf
    ).softmax(dim=-2)"""
ORDER = "Zoe from Madrid would like three bikes."  # no example has this name, city or item
LINK = "#prompt=ROMEO%3A&temperature=0.5&tokens=70&seed=8"
# The rest of the page would not fit.
CROP = """header, form, .under, .note, .layers, .odds, #about, footer { display: none }
body { padding: 0 } main { gap: 6px } #write { padding: 0; border: 0 } #sheet { height: 160px }
#output { padding: .6rem .7rem }"""


def named_mistake() -> str:
    answer = run_source(f"import torch\n{WRONG_ANSWER}").causal_softmax
    verdict = judge("causal_softmax", answer)
    return str(CheckFailed("causal_softmax", verdict.message, verdict.diagnosis))


def answers_before_and_after() -> list[str]:
    data, tuned = BUILD / "orders.jsonl", BUILD / "my-assistant"
    if not tuned.exists():
        BUILD.mkdir(exist_ok=True)
        data.write_text("".join(json.dumps({"messages": order}) + "\n" for order in orders(200)))
        if status := gptcourse(["tune", str(data), "--out", str(tuned), "--passes", "1"]):
            sys.exit(status)
    return ["".join(Chat(load(model), max_tokens=40).reply(ORDER)) for model in (INSTRUCT, tuned)]


def page_at_work(browser: Browser, page: Path) -> str:
    """A screenshot in base 64, with a late character chosen."""
    tab = browser.new_page(viewport={"width": 380, "height": 600}, device_scale_factor=2)
    serve_runtime(tab.context)
    tab.set_default_timeout(300_000)
    tab.goto(page.resolve().as_uri() + LINK)
    tab.add_style_tag(content=CROP)
    tab.wait_for_selector("#output[aria-busy=false]")
    tab.locator("#output span").nth(-2).click()
    tab.wait_for_selector("#arcs path", state="attached")
    return base64.b64encode(tab.locator("main").screenshot()).decode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = work_folder() / "page.html"
    parser.add_argument("page", nargs="?", type=Path, default=default, help="of Tiny Shakespeare")
    page, (before, after) = parser.parse_args().page, answers_before_and_after()
    layout = Template(Path(__file__).with_name("pictures.html").read_text("utf-8"), autoescape=True)
    with chromium() as browser:
        tab = browser.new_page(device_scale_factor=2)
        tab.set_content(
            layout.render(
                answer=WRONG_ANSWER,
                mistake=named_mistake(),
                page=page_at_work(browser, page),
                order=ORDER,
                before=before,
                after=after,
            )
        )
        tab.locator("body").screenshot(path=PICTURE)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
