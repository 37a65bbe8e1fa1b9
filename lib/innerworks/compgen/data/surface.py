"""What the words alone tell of a sentence in the English of COGS, Kumon and Yanaka, and this project.

Other people's corpora come without trees. Their English has so few function words that a sentence's shape
can be read without a lexicon, which lets one rule measure their data and ours.
"""

import re
from collections.abc import Sequence

# A shape has a letter per word, except that a determiner and its noun make one "n". "N" is a name,
# and "v" any other word.
LETTERS = {"was": "w", "to": "t", "by": "b", "that": "c", "in": "p", "on": "p", "beside": "p", ".": "."}
DETERMINERS = ("a", "an", "the")

_NP = r"(?:N|n(?:pn)*)"
_MAIN_CLAUSES = {
    "complement": "vc",
    "infinitive": "vtv",
    "passive_to_dative": "wvt[nN]",
    "passive_double_object": "wv[nN]",
    "passive": r"wv[b.]",
    "double_object": f"v{_NP}[nN]",
    "to_dative": f"v{_NP}t[nN]",
    "transitive": rf"v{_NP}\.",
    "intransitive": r"v\.",
}
FEATURES = {
    "passive": "wv",
    "recipient": "t[nN]|wv[nN]|[nN][nN]",
    "pp": "pn",
    "complement": "vc",
    "infinitive": "tv",
    "relative_clause": "nc",
}
"""What a shape contains if the sentence has the feature in any clause."""


def shape(words: Sequence[str]) -> str:
    """Write a sentence as letters: `The girl in the room slept .` is `npnv.`."""
    letters = []
    remaining = iter(words)
    for word in remaining:
        if word.lower() in DETERMINERS:
            letters.append("n" if next(remaining, None) else "?")
        else:
            letters.append(LETTERS.get(word) or ("N" if word[0].isupper() else "v"))
    return "".join(letters)


def pp_depth(sentence_shape: str) -> int:
    """Measure the longest chain of PPs in a shape."""
    return max((len(chain) // 2 for chain in re.findall("(?:pn)+", sentence_shape)), default=0)


def construction(sentence_shape: str) -> str:
    """Name the main clause's construction, or "unknown" where the words do not settle it.

    They do not for other English, nor for an active clause whose first noun after the verb has a relative
    clause. All constructions without an object are "intransitive".
    """
    if sentence_shape.endswith("."):
        for name, predicate in _MAIN_CLAUSES.items():
            if re.match(_NP + predicate, sentence_shape):
                return name
    return "unknown"
