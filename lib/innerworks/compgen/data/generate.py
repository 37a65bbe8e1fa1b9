"""Generate a corpus: disjoint splits in which only the generalisation sets modify more than objects."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import chain, islice
from random import Random

from nltk import Tree

from innerworks.compgen.data import surface
from innerworks.compgen.data.clauses import Clause, analyse, misread
from innerworks.compgen.data.corpus import TASKS, Corpus, Example, Tokens
from innerworks.compgen.data.grammar import Sampler, build_grammar, has_position
from innerworks.compgen.data.japanese import translate
from innerworks.compgen.data.lexicon import LARGEST, choose_lexicon
from innerworks.compgen.data.logical_form import logical_form
from innerworks.compgen.data.marking import token_labels
from innerworks.compgen.data.patterns import HINTS, PAPER_PATTERNS, PATTERNS, Pattern
from innerworks.core.errors import InputError
from innerworks.core.progress import progress

LONGEST = 28
"""Words in a sentence. Complements nest without end, and one very long sentence would pad a whole batch."""
DRAWS_PER_SENTENCE = 4
"""Past this, so many draws are repeats that the distinct sentences no longer follow the grammar's weights."""
LABELLED = ("scrub", "scrub_test")
TRAINING_POOL, PATTERN_POOL = Fraction(95_334, 80_000), Fraction(33_333, 15_000)
"""Sentences drawn for each one of `train`, and of a pattern's `mask`: just enough for the paper's splits."""


def generate_corpus(
    *,
    seed: int = 0,
    lexicon_size: int | None = None,
    train: int = 80_000,
    validation: int = 2_000,
    test: int = 10_000,
    mask: int = 15_000,
    mask_validation: int = 3_000,
    gen: int = 12_000,
    scrub: int = 9_000,
    scrub_test: int = 1_000,
    hints: int = 0,
    stable_splits: bool = True,
    scrub_per_pattern: bool = False,
    patterns: Sequence[str] = PAPER_PATTERNS,
) -> Corpus:
    """Draw a corpus from the built-in grammar. The default sizes are the paper's.

    Args:
        seed: The seed of all sentences.
        lexicon_size: How many nouns, names and verbs to use, or None for all.
        train, validation, test: The number of sentences in each of these splits, which are all of one kind.
        mask: For each pattern, the number of sentences that its masks learn from.
        mask_validation: For each pattern, the number of validation sentences.
        gen: For each pattern, the number of sentences on which generalisation is scored.
        scrub: The number of labelled sentences for erasers, in equal parts like training and each pattern.
        scrub_test: The number of further labelled sentences, for probes.
        hints: The number of further training sentences with a relative clause on a held-out position.
        stable_splits: Whether resizing a split leaves those before it as they are.
        scrub_per_pattern: Whether to add scrubbing splits for each pattern.
        patterns: The patterns to hold out: "pp_iobj", "pp_subj" or "rc_subj".

    Returns:
        The corpus, with targets for both tasks. `hints` and `scrub_per_pattern` change no other sentence.
    """
    sizes = {"train": train, "validation": validation, "test": test}
    per_pattern = {"mask": mask, "mask_validation": mask_validation, "gen": gen}
    scrubbing = {"scrub": scrub, "scrub_test": scrub_test}
    for name, size in (sizes | per_pattern | scrubbing).items():
        if size < 1:
            raise InputError(f"The size of {name} must be at least 1, not {size}.")
    if hints < 0:
        raise InputError(f"The number of hints cannot be negative, but is {hints}.")

    held_out = _held_out(patterns, hints)
    modifiers = {pattern.modifier for pattern in held_out.values()}

    # For each kind of sentence, how many go to which split.
    plan = {"train": sizes}
    for pattern in held_out:
        plan[pattern] = {f"{pattern}.{name.removeprefix('mask_')}": n for name, n in per_pattern.items()}
    splits: dict[str, list[Example]] = {name: [] for shares in plan.values() for name in shares}
    splits |= {name: [] for name in scrubbing}
    for turn, shares in enumerate(plan.values()):
        # The kinds take turns, so their parts of a scrubbing split differ by one at most.
        shares |= {name: len(range(turn, size, len(plan))) for name, size in scrubbing.items()}
    plan |= {"hint_iobj": {"train": hints - hints // 2}, "hint_subj": {"train": hints // 2}}

    sampler = Sampler(build_grammar(choose_lexicon(lexicon_size), kinds=held_out | HINTS))
    drawn = []
    for kind, shares in plan.items():
        wanted: list[str | None] = [name for name, size in shares.items() for _ in range(size)]
        if not wanted:
            continue
        # Frequent sentences are drawn early, so filling the splits in turn would leave the last with rare
        # ones only. Each sentence of the pool goes to a random split instead, or is not needed.
        pool = _pool_size(kind, shares) if stable_splits else len(wanted)
        destinations = (wanted + [None] * pool)[:pool]
        random = Random(f"{seed} {kind}")
        random.shuffle(destinations)
        destinations += wanted[pool:]  # scrubbing sentences that the pool has no room for
        trees = _distinct_trees(sampler, kind, len(destinations), random, lexicon_size or LARGEST)
        drawn.append((destinations, trees))
    assigned = chain.from_iterable(zip(names, trees, strict=False) for names, trees in drawn)
    for split, tree in progress(assigned, "Generating sentences", total=sum(len(n) for n, _ in drawn)):
        if split is not None:
            splits[split].append(to_example(tree, labelled=split in LABELLED, modifiers=modifiers))
    if scrub_per_pattern:
        scored = [
            e.source for name in splits if name == "test" or name.endswith(".gen") for e in splits[name]
        ]
        for pattern in held_out:
            splits |= _own_scrubbing_splits(pattern, scrubbing, scored, seed, lexicon_size)
    for name, examples in splits.items():
        Random(f"{seed} {name} order").shuffle(examples)  # so that any prefix is a fair sample
    return Corpus(splits, tuple(held_out), TASKS)


def _held_out(names: Sequence[str], hints: int) -> dict[str, Pattern]:
    """The named patterns, once it is sure that each can be drawn and is the only source of its structure."""
    if not names:
        raise InputError(f"Name at least one pattern of: {', '.join(PATTERNS)}.")
    sources = {(hint.modifier, hint.position): "the hints" for hint in HINTS.values() if hints}
    for name in names:
        if name not in PATTERNS:
            raise InputError(f"Unknown pattern {name!r}. The patterns are: {', '.join(PATTERNS)}.")
        pattern = PATTERNS[name]
        if unfit := [c for c in pattern.clauses if not has_position(c, pattern.position)]:
            raise InputError(
                f"The pattern {name} needs constructions with a {pattern.position} to modify that training "
                f"leaves bare, which these are not: {', '.join(unfit)}."
            )
        if other := sources.get((pattern.modifier, pattern.position)):
            raise InputError(
                f"The pattern {name} would not be held out, because {other} would put its structure into "
                f"other splits. Leave out {name} or {other}."
            )
        sources[pattern.modifier, pattern.position] = name
    return {name: PATTERNS[name] for name in names}


def _own_scrubbing_splits(
    pattern: str, sizes: Mapping[str, int], scored: Iterable[Tokens], seed: int, lexicon_size: int | None
) -> dict[str, list[Example]]:
    """A pattern's labelled sentences, none of which is among those `scored` after erasure.

    They may be training sentences: a small lexicon has hardly a short sentence that `train` lacks.
    """
    sampler = Sampler(build_grammar(choose_lexicon(lexicon_size), PATTERNS[pattern].scrubbing_shares(), {}))
    random, count = Random(f"{seed} {pattern} scrub"), sum(sizes.values())
    trees = _distinct_trees(
        sampler, "train", count, random, lexicon_size or LARGEST, taken=scored, name=f"{pattern}.scrub"
    )
    modifiers = [PATTERNS[pattern].modifier]
    examples = [to_example(tree, labelled=True, modifiers=modifiers) for tree in islice(trees, count)]
    random.shuffle(examples)
    remaining = iter(examples)
    return {f"{pattern}.{name}": list(islice(remaining, size)) for name, size in sizes.items()}


def _pool_size(kind: str, shares: Mapping[str, int]) -> int:
    """How many sentences of a kind are shuffled together: a multiple of its first split's size.

    A shuffle depends on nothing but the number of things shuffled, so later splits move no earlier one. Only
    evaluated splits that do not fit enlarge the pool, since they must follow the first one's distribution.
    """
    sizes = [size for name, size in shares.items() if name not in LABELLED]
    multiple = PATTERN_POOL if kind in PATTERNS else TRAINING_POOL if kind == "train" else 1
    return max(math.ceil(multiple * sizes[0]), sum(sizes))


def _distinct_trees(
    sampler: Sampler,
    kind: str,
    count: int,
    random: Random,
    words: int,
    *,
    taken: Iterable[Tokens] = (),
    name: str = "",
) -> Iterator[Tree]:
    """Trees of different sentences, other than those `taken`. Kinds differ in structure, so share none."""
    unwanted = {" ".join(source).lower() for source in taken}
    seen: set[str] = set()
    unaffected = 0
    for _ in range(DRAWS_PER_SENTENCE * count + 100):
        drawn = sampler.draw(kind, random)
        if drawn and len(drawn[1]) <= LONGEST and (sentence := " ".join(drawn[1])) not in seen:
            if sentence.lower() in unwanted:
                continue
            if kind in PATTERNS and not _wrong_rule_shows(drawn[0], PATTERNS[kind]):
                unaffected += 1
                if unaffected > 100 + len(seen):
                    raise InputError(
                        f"The wrong rule is no control: it gives most {kind} sentences their right targets."
                    )
                continue
            seen.add(sentence)
            yield drawn[0]
    raise InputError(
        f"A lexicon of {words} words cannot supply {count:,} different {name or kind} sentences: "
        f"{DRAWS_PER_SENTENCE} times as many draws gave {len(seen):,}. "
        "Use a larger lexicon or smaller splits."
    )


def _wrong_rule_shows(tree: Tree, pattern: Pattern) -> bool:
    """Whether each wrong target differs from the right one. In "the girl that slept slept" one does not."""
    clause = analyse(tree)
    right, wrong = _targets(clause), _targets(misread(clause, pattern.position))
    return all(right[task] != wrong[task] for task in TASKS)


def to_example(tree: Tree, *, labelled: bool = False, modifiers: Collection[str] = ()) -> Example:
    """Write out the English, the targets and, if asked, the labels of a tree with the root `ROOT-<kind>`."""
    first, *rest = tree.leaves()
    source = (first.capitalize(), *rest)
    clause = analyse(tree)
    pattern = PATTERNS.get(tree.label().removeprefix("ROOT-"))
    return Example(
        source=source,
        targets=_targets(clause),
        construction=clause.construction,
        pp_depth=surface.pp_depth(surface.shape(source)),
        labels=token_labels(tree, clause, modifiers) if labelled else None,
        wrong=_targets(misread(clause, pattern.position)) if pattern else {},
    )


def _targets(clause: Clause) -> dict[str, Tokens]:
    return {"mt": translate(clause), "sp": logical_form(clause)}
