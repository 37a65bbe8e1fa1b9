"""What a task is: a way to draw two prompts that differ a little and have different answers."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Literal, NamedTuple


class Item(NamedTuple):
    """A prompt and its answer, which keeps its leading space."""

    prompt: str
    answer: str


Contrast = tuple[Item, Item]


@dataclass(frozen=True)
class FewShot:
    """Another wording of a task, for prompts with worked examples."""

    instruction: str
    first_examples: tuple[Item, ...]
    draw: Callable[[Random], Contrast]


@dataclass(frozen=True)
class Task:
    """A built-in task."""

    draw: Callable[[Random], Contrast]
    group: Literal["calculation", "language"]
    answer_type: Literal["digits", "words"]
    few_shot: FewShot | None = None

    def wording(self, examples: int) -> FewShot:
        """The wording for prompts with so many worked examples."""
        return self.few_shot if examples and self.few_shot else FewShot("", (), self.draw)

    def worked_examples(self, count: int) -> list[Item]:
        """The same for every pair and seed, so that they are part of the prompt and are computed once."""
        rng, wording = Random("examples"), self.wording(count)
        drawn = [wording.draw(rng)[number % 2] for number in range(count)]
        return [*wording.first_examples, *drawn][:count]

    def preamble(self, examples: int) -> str:
        """The text in front of every prompt: any instruction, then a line per worked example."""
        lines = [item.prompt + item.answer for item in self.worked_examples(examples)]
        return "".join(f"{line}\n" for line in [self.wording(examples).instruction, *lines] if line)
