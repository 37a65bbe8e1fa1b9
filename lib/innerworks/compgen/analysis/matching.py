"""Whether two logical forms say the same, whatever the order of their conjuncts.

Exact match also scores the order in which a model lists the conjuncts, which carries no meaning (Wu, Manning
and Potts 2023, ReCOGS). Where a variable is a word's position it is part of the answer, and `same_meaning`
keeps it. ReCOGS numbers its variables at random, so its forms are compared with `same_but_for_variables`.
"""

from collections import Counter
from collections.abc import Sequence

Conjunct = tuple[str, ...]

SEPARATORS = (";", "AND")


def same_meaning(predicted: Sequence[str], expected: Sequence[str]) -> bool:
    """Compare token sequences in our format or COGS's. A missing, repeated or empty conjunct is an error."""
    return _parts(predicted) == _parts(expected)


def _parts(tokens: Sequence[str]) -> tuple[tuple[str, ...], Counter[Conjunct]]:
    """The `LAMBDA x .` binders that open a COGS primitive, whose order matters, and the conjuncts."""
    form, body = tuple(tokens.split() if isinstance(tokens, str) else tokens), 0
    while form[body : body + 1] == ("LAMBDA",):
        body += 3
    conjuncts: list[list[str]] = [[]]
    for token in form[body:]:
        if token in SEPARATORS:
            conjuncts.append([])
        else:
            conjuncts[-1].append(token)
    return form[:body], Counter(map(tuple, conjuncts))


def same_but_for_variables(predicted: Sequence[str], expected: Sequence[str]) -> bool:
    """`same_meaning` under some one-to-one renaming of the numbers: ReCOGS's semantic exact match."""
    (our_binders, ours), (their_binders, theirs) = _parts(predicted), _parts(expected)
    if our_binders != their_binders or _shapes(ours) != _shapes(theirs):
        return False
    return _can_pair(list(ours.elements()), list(theirs.elements()), {})


def _shapes(conjuncts: Counter[Conjunct]) -> Counter[Conjunct]:
    return Counter(tuple("" if t.isdecimal() else t for t in conjunct) for conjunct in conjuncts.elements())


def _can_pair(ours: list[Conjunct], theirs: list[Conjunct], renaming: dict[str, str]) -> bool:
    """Search for a partner for each conjunct, starting with the one that has the fewest to choose from."""
    if not ours:
        return True
    choices = [
        [
            (at, wider)
            for at, other in enumerate(theirs)
            if (wider := _widened(renaming, one, other)) is not None
        ]
        for one in ours
    ]
    first = min(range(len(ours)), key=lambda number: len(choices[number]))
    rest = ours[:first] + ours[first + 1 :]
    return any(_can_pair(rest, theirs[:at] + theirs[at + 1 :], wider) for at, wider in choices[first])


def _widened(renaming: dict[str, str], one: Conjunct, other: Conjunct) -> dict[str, str] | None:
    """The renaming, extended to turn `one` into `other`, if it can be."""
    if len(one) != len(other) or any(
        a != b and not (a + b).isdecimal() for a, b in zip(one, other, strict=True)
    ):
        return None
    wider = dict(renaming)
    for a, b in zip(one, other, strict=True):
        if a.isdecimal() and wider.setdefault(a, b) != b:
            return None
    return wider if len(set(wider.values())) == len(wider) else None
