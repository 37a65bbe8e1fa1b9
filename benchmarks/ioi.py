"""Indirect object identification (Wang et al. 2023), by the protocol of MIB (Mueller et al. 2025).

The subject is named twice, and the corrupted prompt has the other name in the second place. Test pairs share
no template with training pairs. The words here are model-written, so results on them are not MIB's.
"""

import os
import random
from pathlib import Path

import pandas as pd

from innerworks.circuits import Pair

PAIRS = 1000
_NAMES = [
    "Anna",
    "Mark",
    "Laura",
    "Peter",
    "Emily",
    "Jack",
    "Alice",
    "Henry",
    "Grace",
    "Paul",
    "Rose",
    "Adam",
    "Kate",
    "Simon",
    "Lucy",
    "Frank",
    "Helen",
    "Oscar",
    "Julia",
    "Martin",
    "Clara",
    "Victor",
    "Emma",
    "Robert",
    "Sarah",
    "Daniel",
    "Maria",
    "Thomas",
    "Linda",
    "George",
    "Rachel",
    "Kevin",
    "Nancy",
    "Brian",
    "Diana",
    "Eric",
    "Karen",
    "Scott",
    "Susan",
    "Alan",
    "Jane",
    "Carl",
    "Ruth",
    "Harry",
    "Amy",
    "Ben",
    "Lisa",
    "Sam",
]
_PLACES = [
    "market",
    "library",
    "beach",
    "museum",
    "park",
    "bakery",
    "theatre",
    "airport",
    "farm",
    "hotel",
    "bank",
    "church",
]
_THINGS = [
    "book",
    "key",
    "ticket",
    "letter",
    "bottle",
    "map",
    "coin",
    "flower",
    "camera",
    "pencil",
    "blanket",
    "cake",
]
_TEMPLATES = (
    "When {a} and {b} reached the {place}, {s} handed a {thing} to",
    "Yesterday {a} and {b} walked to the {place}. {s} passed a {thing} to",
    "As {a} and {b} were leaving the {place}, {s} gave a {thing} to",
    "At the {place}, {a} and {b} found a {thing}. {s} gave it to",
    "Soon after {a} and {b} met at the {place}, {s} offered a {thing} to",
    "{a} and {b} waited near the {place}. Then {s} handed a {thing} to",
    "While {a} and {b} were visiting the {place}, {s} wanted to give a {thing} to",
    "On Monday, {a} and {b} drove to the {place}, and {s} gave a {thing} to",
    "Because {a} and {b} were stuck at the {place}, {s} lent a {thing} to",
    "Later, {a} and {b} had lunch at the {place}. {s} decided to hand a {thing} to",
    "Once {a} and {b} got back from the {place}, {s} gave a {thing} to",
    "That evening {a} and {b} stopped by the {place}. {s} offered a {thing} to",
    "Just as {a} and {b} entered the {place}, {s} passed a {thing} to",
    "Near the {place}, {a} and {b} bought a {thing}. {s} handed it to",
)


def regenerated(split: str, count: int = PAIRS) -> list[Pair]:
    """Pairs of the split `train` or `test`, which also share no name."""
    rng, is_test = random.Random(split), split == "test"
    names, templates = (_NAMES[32:], _TEMPLATES[10:]) if is_test else (_NAMES[:32], _TEMPLATES[:10])
    pairs = []
    for _ in range(count):
        subject, other = rng.sample(names, 2)
        words = dict(zip("ab", rng.sample([subject, other], 2), strict=True))
        words |= {"place": rng.choice(_PLACES), "thing": rng.choice(_THINGS)}
        template = rng.choice(templates)
        prompts = (template.format(s=name, **words) for name in (subject, other))
        pairs.append(Pair(next(prompts), next(prompts), f" {other}", f" {subject}"))
    return pairs


def _published(folder: Path, split: str) -> list[Pair]:
    files = sorted(folder.rglob(f"{split}*.parquet"))
    if not files:
        raise SystemExit(f"INNERWORKS_MIB names {folder}, which has no {split}*.parquet of mib-bench/ioi.")
    return [
        Pair(
            row["prompt"],
            row["s2_io_flip_counterfactual"]["prompt"],
            f" {row['metadata']['indirect_object']}",
            f" {row['metadata']['subject']}",
        )
        for row in pd.read_parquet(files[0]).head(PAIRS).to_dict("records")
    ]


def load() -> tuple[str, list[Pair], list[Pair]]:
    """Which data these are, and their training and test pairs. INNERWORKS_MIB names a copy of MIB's."""
    if folder := os.environ.get("INNERWORKS_MIB"):
        return "MIB's IOI", _published(Path(folder), "train"), _published(Path(folder), "test")
    return "regenerated IOI prompts", regenerated("train"), regenerated("test", 200)
