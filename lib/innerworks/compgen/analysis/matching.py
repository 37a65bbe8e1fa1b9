"""Whether two logical forms say the same, whatever the order of their conjuncts.

Exact match also scores the order in which a model lists the conjuncts, which carries no meaning (Wu, Manning
and Potts 2023, ReCOGS). Variables are not renamed: each is a word's position, so it is part of the answer.
"""

from collections import Counter
from collections.abc import Sequence

SEPARATORS = (";", "AND")


def same_meaning(predicted: Sequence[str], expected: Sequence[str]) -> bool:
    """Compare token sequences in our format or COGS's. A missing, repeated or empty conjunct is an error."""
    return _parts(predicted) == _parts(expected)


def _parts(tokens: Sequence[str]) -> tuple[tuple[str, ...], Counter[tuple[str, ...]]]:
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
