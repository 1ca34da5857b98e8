"""One example's inputs above its targets."""

from gptcourse.assistant.examples import Targets, to_examples
from gptcourse.assistant.loading import Pretrained
from gptcourse.views.characters import as_typed, text_box, tiles
from gptcourse.views.output import explore, verbatim
from gptcourse.views.style import visible
from solutions.extras.tuning import IGNORE


def explore_targets(pretrained: Pretrained, targets: Targets) -> None:
    """Type a question and its answer, and see which tokens the model would be scored on."""

    def spelt(token: int) -> str:
        return "×" if token == IGNORE else visible(pretrained.tokenizer.decode([token], True))

    def draw(user: str, assistant: str) -> str:
        said = {"user": user, "assistant": assistant}
        messages = [{"role": role, "content": as_typed(text)} for role, text in said.items()]
        ((x, y),) = to_examples(pretrained, [messages], targets)
        columns = zip(map(spelt, x), map(spelt, y), strict=True)
        summary = f"{len(y) - y.count(IGNORE)} of {len(y)} targets count. × stands for IGNORE."
        return tiles(columns) + verbatim(summary)

    explore(draw, user=text_box("Name a fruit."), assistant=text_box("A pear."))
