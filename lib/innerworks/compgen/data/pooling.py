"""Pool the tables of a user's corpus into train, dev, test and generalisation sets, if they fit together."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import combinations

from innerworks.compgen.corpus import Example, Tokens
from innerworks.compgen.data import raw_text
from innerworks.compgen.data.file_names import GEN, Table, slug
from innerworks.compgen.data.text_files import IN_DISTRIBUTION, Rows, example_of
from innerworks.core.errors import InputError

Groups = dict[str, list[Example]]
Tables = dict[Table, Rows]


def pool(groups: Groups) -> list[Example]:
    """The examples of all groups."""
    return [example for examples in groups.values() for example in examples]


def segmented(tables: Tables, notes: list[str]) -> Tables:
    """The tables with tokens, if they hold raw text. All are judged together, so that all get the same."""
    targets = [e.targets["mt"] for rows in tables.values() for e in rows.examples if "mt" in e.targets]
    raw = sum(len(target) == 1 and raw_text.is_japanese(target[0]) for target in targets)
    if not raw or raw < 0.9 * len(targets):  # a name in Latin letters may have a space
        return tables
    notes.append(
        "The Japanese has no spaces: it is split into characters, and English punctuation from words."
    )

    def split_up(example: Example) -> Example:
        targets = {task: raw_text.characters(t) if task == "mt" else t for task, t in example.targets.items()}
        return example_of(raw_text.words_and_marks(example.source), targets)

    return {table: replace(rows, examples=[*map(split_up, rows.examples)]) for table, rows in tables.items()}


def refuse_two_notations(tables: Tables) -> None:
    """Tables of one part are pooled, which is wrong if they give the same sentences other targets."""
    targets = {table: {e.source: e.targets for e in rows.examples} for table, rows in tables.items()}
    for one, other in combinations(tables, 2):
        ours, theirs = targets[one], targets[other]
        shared = ours.keys() & theirs.keys() if one.part == other.part else ()
        differ = sum(any(theirs[s].get(task, t) != t for task, t in ours[s].items()) for s in shared)
        if 2 * differ > min(len(ours), len(theirs)):
            raise InputError(
                f"{one.paths[0]} and {other.paths[0]} give the same {differ:,} sentences different targets, "
                "so they are two notations. Set compgen.corpus.source to the folder of one, "
                "or list its files in compgen.corpus.files."
            )


def sorted_out(tables: Tables, notes: list[str]) -> tuple[Groups, Groups]:
    """The examples of train, dev and test, and those of each generalisation set.

    A test file may hold generalisation sets too, but not under a category that the model learns from.
    """
    learned = [rows for table, rows in tables.items() if table.part in ("train", "dev")]
    seen = {slug(category) for rows in learned for category in set(rows.categories)}
    parts, patterns, stayed = defaultdict(list), defaultdict(list), set()
    for table, rows in tables.items():
        for example, category in zip(rows.examples, rows.categories, strict=True):
            if table.part != GEN and (table.part != "test" or not category):
                parts[table.part].append(example)
            elif (name := slug(category or table.pattern)) == IN_DISTRIBUTION:
                parts["test"].append(example)
            elif table.part == "test" and name in seen:
                parts["test"].append(example)
                stayed.add(name)
            else:
                patterns[_pattern_name(category or table.pattern)].append(example)
    if stayed:
        notes.append(
            f"Categories that stay in test, since train or dev has them: {', '.join(sorted(stayed))}."
        )
    return dict(parts), dict(sorted(patterns.items()))


def notes_on_targets(examples: list[Example], patterns: Groups, tasks: tuple[str, ...]) -> list[str]:
    """Notes on targets that can be read, but that a model will hardly match."""
    notes = []
    for task in tasks:
        if all(len(e.targets[task]) == 1 for e in examples):
            notes.append(
                f"Every {task} target is one token. If they are sentences, put spaces between words."
            )
        words = {word for e in examples for word in e.targets[task]}
        held_out = [e.targets[task] for e in pool(patterns) if task in e.targets]
        if held_out and not any(map(words.issuperset, held_out)):
            notes.append(
                f"Every {task} target of the generalisation sets has a token that the other files lack. "
                "Check that all files are in one notation."
            )
    forms = [(e.targets["sp"], len(e.source)) for e in examples if "sp" in tasks]
    if 2 * sum(any(w.isdecimal() and int(w) > length for w in form) for form, length in forms) > len(
        examples
    ):
        notes.append(
            "The logical forms' numbers are no positions of words. If they are arbitrary, as in ReCOGS, only "
            "semantic match can score them: masks and scrubbing, which use exact match, need positions."
        )
    return notes


def primitives(tables: Tables) -> set[Tokens]:
    """The commands that a SCAN training file repeats. They are all that it teaches of the held-out word."""
    scan = [rows for table, rows in tables.items() if rows.is_scan and table.part == "train"]
    copies = Counter(e.source for rows in scan for e in rows.examples)
    return {source for source, count in copies.items() if count > 1}


def _pattern_name(text: str) -> str:
    """A name that is safe in a file name and a metric key."""
    name = slug(text)
    if not 0 < len(name) <= 60 or name in ("train", "validation", "test", "scrub"):
        raise InputError(
            f"{text[:80]!r} cannot name a generalisation set: "
            "use 1 to 60 letters or digits, other than train, validation, test and scrub."
        )
    return name
