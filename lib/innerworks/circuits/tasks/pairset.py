"""A task's pairs for finding its circuit, and the separate ones for evaluating circuits."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from innerworks.circuits.pairs import Pair
from innerworks.core.errors import InputError
from innerworks.core.files import read_json, reading, write_json

_KIND = "task-pairs"
_FEWEST = 2


@dataclass(frozen=True)
class PairSet:
    """All of a task's pairs. `answer_type` is `digits` or `words`."""

    find: list[Pair]
    evaluate: list[Pair]
    answer_type: str
    source: dict[str, Any] = field(default_factory=dict)
    """Where the pairs came from: a `name`, and for files their `sha256` and the rows `dropped`, by reason."""

    def save(self, path: str | Path) -> None:
        """Write a JSON file, with the pairs as text."""
        write_json(path, _KIND, asdict(self))

    @classmethod
    def load(cls, path: str | Path) -> "PairSet":
        """Read what `save` wrote."""
        stored = read_json(path, _KIND)
        with reading(path, _KIND):
            find, evaluate = ([Pair(**row) for row in stored[part]] for part in ("find", "evaluate"))
            return cls(find, evaluate, stored["answer_type"], stored["source"])


def _clusters(pairs: Sequence[Pair]) -> list[list[Pair]]:
    """Groups of pairs that are linked by shared prompts; failing that, by being repeats or mirror images."""
    prompts = {
        text: i for i, text in enumerate(dict.fromkeys(t for p in pairs for t in (p.clean, p.corrupted)))
    }
    links = np.sort([(prompts[pair.clean], prompts[pair.corrupted]) for pair in pairs], axis=1)
    graph = coo_array((np.ones(len(links)), tuple(links.T)), shape=(len(prompts),) * 2)
    labels = connected_components(graph, directed=False)[1][links[:, 0]]
    if np.bincount(labels).max() > 0.6 * len(pairs):  # one group is too large to leave two fair halves
        labels = np.unique(links, axis=0, return_inverse=True)[1]
    clusters: dict[int, list[Pair]] = {}
    for label, pair in zip(labels.tolist(), pairs, strict=True):
        clusters.setdefault(label, []).append(pair)
    return list(clusters.values())


def split_pairs(name: str, pairs: Sequence[Pair], seed: int, source: dict[str, Any] | None = None) -> PairSet:
    """Halve a user's pairs at random, so that where it can be no prompt both finds and evaluates.

    All are used, and a pair and its mirror image stay together. `source` gains the list's `dropped` rows.
    """
    clusters = _clusters(pairs) if pairs else []
    Random(seed).shuffle(clusters)
    halves: tuple[list[Pair], list[Pair]] = [], []
    # The largest first, each into the half that is smaller so far.
    for cluster in sorted(clusters, key=len, reverse=True):
        min(halves, key=len).extend(cluster)
    if min(map(len, halves)) < _FEWEST:
        raise InputError(
            f"The task {name} has too few distinct pairs ({len(clusters)}): at least {_FEWEST} must find its "
            f"circuit, and {_FEWEST} others evaluate it."
        )
    texts = [answer for pair in pairs for answer in pair.correct if isinstance(answer, str)]
    digits = sum(text.lstrip(" (-$")[:1].isdigit() for text in texts) > len(texts) / 2
    source = source or {"name": name}
    if dropped := getattr(pairs, "dropped", None):
        source = source | {"dropped": dropped}
    return PairSet(*halves, "digits" if digits else "words", source)
