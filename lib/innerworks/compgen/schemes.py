"""Label schemes: which brackets and relations count, and which of them count as PP modification.

A corpus stores the `nested` scheme, in which all that lies inside a noun phrase with a PP is modification and
so has an `@position`. Kumon and Yanaka label less. Their scheme follows from the stored one, so a change of
scheme needs no new corpus. Square brackets are modification, and round ones belong to `all` alone:

    nested     [ [the girl] [in [ [the room] [on [the hill]] ]] ]
    authors    [ (the girl) [in [  the room  [on (the hill)] ]] ]

They also give a clause one VP, count only a chain's first `nmod` as its position's, and count no bracket of
a passive's agent as modification.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache

from innerworks.compgen.corpus import Tokens

Labels = tuple[Tokens, ...]
"""The names of each token's labels."""

FURTHER_DOWN = "chain"
"""In place of a position: part of PP modification, but of no one position's."""


@lru_cache(maxsize=4096)  # sentences of one shape have the same labels
def authors_labels(stored: Labels) -> Labels:
    """A sentence's labels as Kumon and Yanaka give them."""
    relabelled, depth = [], 0
    for before, token in zip(((), *stored), stored, strict=False):
        depth += len(_ends(token, "PP", "first"))
        labels = set(_relabel(token, depth))
        if "VP.first" in before and not any(".head" in label for label in before):
            labels.discard("VP.first")  # the VP began at "was" or "to", which head nothing
        relabelled.append(tuple(sorted(labels)))
        depth -= len(_ends(token, "PP", "last"))
    return tuple(relabelled)


def _relabel(token: Tokens, depth: int) -> Iterator[str]:
    """The labels of a token that lies inside so many modifying PPs."""
    starts, ends = _ends(token, "NP", "first"), _ends(token, "NP", "last")
    # The innermost NP that starts or ends here has no PP: it is the head before a PP, or ends the chain.
    innermost = starts[-1:] + ends[-1:]
    in_a_head = len(starts) > 1 or not (starts or _ends(token, "PP", "last"))
    for label in token:
        name, _, position = label.partition("@")
        if label in innermost:
            if not (in_a_head and depth):
                yield name
        elif (name == "nmod.head" and depth > 0) or (name == "nmod.dependent" and depth > 1):
            yield f"{name}@{FURTHER_DOWN}"
        elif position == "by" and not name.startswith("nmod"):
            yield name
        else:
            yield label


def _ends(token: Tokens, category: str, end: str) -> list[str]:
    """A token's labels as the first or last of such phrases within PP modification, the outermost first."""
    return sorted(label for label in token if label.startswith(category) and f".{end}@" in label)


SCHEMES: dict[str, Callable[[Labels], Labels]] = {"nested": lambda stored: stored, "authors": authors_labels}
