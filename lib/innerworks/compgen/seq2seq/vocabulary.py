"""Words as numbers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain

PAD, START, END, UNKNOWN = range(4)
_RESERVED = ("<pad>", "<s>", "</s>", "<unk>")


def words_of(sentence: Sequence[str]) -> Sequence[str]:
    """A sentence's words. A string is split at white space, and never into its characters."""
    return sentence.split() if isinstance(sentence, str) else sentence


class Vocabulary:
    """The words of the training sentences. A corpus word spelled like a reserved one gets its own number."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = tuple(words)
        self._names = _RESERVED + self.words
        self._ids = {word: number for number, word in enumerate(self.words, len(_RESERVED))}

    @classmethod
    def of(cls, sentences: Iterable[Sequence[str]]) -> Vocabulary:
        """The words of these sentences, sorted so that the sentences' order does not matter."""
        return cls(sorted(set(chain.from_iterable(map(words_of, sentences)))))

    def __len__(self) -> int:
        return len(self._names)

    def encode(self, words: Sequence[str]) -> list[int]:
        """The words' numbers, with UNKNOWN for any that training never showed."""
        return [self._ids.get(word, UNKNOWN) for word in words_of(words)]

    def unknown(self, sentences: Iterable[Sequence[str]]) -> list[str]:
        """The words of these sentences that training never showed, each once."""
        words = dict.fromkeys(chain.from_iterable(map(words_of, sentences)))
        return [word for word in words if word not in self._ids]

    def decode(self, ids: Sequence[int]) -> tuple[str, ...]:
        """The words before the first end mark."""
        return tuple(self._names[number] for number in (ids[: ids.index(END)] if END in ids else ids))
