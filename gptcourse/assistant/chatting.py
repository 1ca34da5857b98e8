"""A conversation with a Llama, through the course's one sampler."""

from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor

from gptcourse.assistant.loading import Pretrained
from gptcourse.assistant.tokens import ChatTokenizer, Message
from gptcourse.cores import cores
from gptcourse.errors import CourseError
from solutions.extras.cached import stream
from solutions.extras.llama import keep_top_p

CHUNK = 256  # a long prompt is read in pieces of this many tokens, to bound the memory it takes
HOPELESS = -25  # a logit this far below the best is not worth sorting: its odds are 1 in 10 ** 11


class Reader:
    """The model as `stream` sees it. It keeps its caches from one answer to the next."""

    def __init__(self, model: Any, narrow: Callable[[Tensor], Tensor]) -> None:
        self.model, self.block_size, self.narrow = model, model.block_size, narrow
        self.read: list[int] = []  # the tokens in the caches

    def unread(self, ids: list[int]) -> Tensor:
        """The end of `ids` that the caches lack. They begin again if they hold another text."""
        if not self.read or self.read != ids[:-1][: len(self.read)]:
            self.read, self.caches = [], self.model.new_caches()
        return torch.tensor([ids[len(self.read) :]], device=self.model.ln_f.weight.device)

    def new_caches(self) -> Any:
        return self.caches

    def __call__(self, idx: Tensor, caches: Any) -> tuple[Tensor, None]:
        before, self.read = self.read, []  # Ctrl-C would leave some blocks' caches behind others
        for piece in idx.split(CHUNK, dim=1):
            last = self.model.hidden(piece, caches)[:, -1]
        self.read = before + idx[0].tolist()
        return self.narrow(self.model.head(last).float())[:, None], None


class Chat:
    """Remembers what was said, and forgets the oldest turns once the context is full."""

    def __init__(
        self,
        pretrained: Pretrained,
        temperature: float = 0.0,
        top_p: float = 0.9,
        max_tokens: int = 512,
        history: Iterable[Message] = (),
        keep: Callable[[Tensor, float], Tensor] = keep_top_p,
    ) -> None:
        self.tokenizer, self.reader = pretrained.tokenizer, Reader(pretrained.model, self.narrow)
        self.temperature, self.top_p, self.max_tokens = temperature, top_p, max_tokens
        self.history, self.keep = tuple(history), keep
        self.start_again()

    def start_again(self) -> None:
        self.messages = list(self.history)
        self.forgot = 0  # how many messages had to go to make room for the latest answer
        self.stopped = False  # whether the model ended that answer itself

    def narrow(self, logits: Tensor) -> Tensor:
        """Applies the temperature here, because top-p must see the probabilities that it gives."""
        if self.temperature == 0:
            return logits
        scaled = (logits - logits.max()) / max(self.temperature, 1e-30)  # which can't overflow
        likely = scaled[0] > HOPELESS
        narrowed = torch.full_like(scaled, -torch.inf)
        narrowed[:, likely] = self.keep(scaled[:, likely], self.top_p)
        return narrowed

    def reply(self, text: str) -> Iterator[str]:
        """Yields the answer piece by piece. One that is interrupted is kept as far as it got."""
        ids = self.make_room({"role": "user", "content": text})
        answer = {"role": "assistant", "content": ""}
        self.messages.append(answer)
        for piece in self.write(ids):
            answer["content"] += piece
            yield piece

    def remarks(self) -> Iterator[str]:
        """What a reader should know about the latest answer."""
        if self.forgot:
            yield f"The context was full, so the {self.forgot} oldest messages are forgotten."
        if not self.stopped:
            yield "The answer reached its limit of tokens, and was cut off."
        elif self.messages and not self.messages[-1]["content"].strip():
            yield "The model stopped without writing anything."

    def write(self, ids: list[int]) -> Iterator[str]:
        """Yields the text that follows these tokens, up to a stop token."""

        def goes_on(token: int) -> bool:
            self.stopped = token in self.tokenizer.stop_ids
            return not self.stopped

        reader: Any = self.reader
        room = min(self.max_tokens, reader.block_size - len(ids))
        tokens = stream(reader, reader.unread(ids), room, temperature=float(self.temperature > 0))
        return whole_characters(takewhile(goes_on, map(int, cores.shared(tokens))), self.tokenizer)

    def make_room(self, question: Message) -> list[int]:
        """Adds the question to the messages, and returns the ids of those that fit."""
        messages, context = [*self.messages, question], self.reader.block_size
        ids = self.tokenizer.encode_chat(messages)
        if len(ids) > context - min(self.max_tokens, context // 4):
            # Forgetting spoils the caches, so it frees half of the context and is seldom needed.
            while len(ids) > context // 2 and (shorter := without_oldest_turn(messages)):
                messages, ids = shorter, self.tokenizer.encode_chat(shorter)
        if len(ids) >= context:
            raise CourseError(
                f"That message takes {len(ids):,} tokens, and the model's context holds "
                f"{context:,} with the answer. Send a shorter one."
            )
        self.forgot, self.messages = len(self.messages) + 1 - len(messages), messages
        return ids


def without_oldest_turn(messages: list[Message]) -> list[Message] | None:
    """A system message stays, and so does the latest question."""
    asked = [i for i, message in enumerate(messages) if message["role"] == "user"]
    return messages[: asked[0]] + messages[asked[1] :] if len(asked) > 1 else None


def whole_characters(tokens: Iterable[int], tokenizer: ChatTokenizer) -> Iterator[str]:
    """A character's bytes may span tokens, so the text is held back until it has them all."""
    ids, shown = [], 0
    for token in tokens:
        ids.append(token)
        text = tokenizer.decode(ids).rstrip("\N{REPLACEMENT CHARACTER}")
        yield text[shown:]
        shown = max(shown, len(text))
    yield tokenizer.decode(ids)[shown:]
