"""The probabilistic grammar of the English side, and a sampler for it.

Trees have the Penn Treebank's shape. A symbol is its Treebank category followed by what the grammar and the
other modules need to know: `NP-<position>-...`, `VP-<construction>-...`, `PP-mod-<depth>`. Positions are
`subj`, `dobj`, `iobj` (the recipient, with or without "to"), `by`, `head` (the noun that a modifier follows)
and `place` (the noun inside a modifying PP).

One grammar has a start symbol for each kind of sentence. The weights are set so that distinct sentences
over the full lexicon have about the construction shares and lengths of Kumon and Yanaka's data.
"""

from bisect import bisect
from collections.abc import Iterable, Mapping
from itertools import accumulate
from random import Random

from nltk import PCFG, Nonterminal, ProbabilisticProduction, Tree

from innerworks.compgen.data.lexicon import Lexicon
from innerworks.compgen.data.patterns import HINTS, PAPER_PATTERNS, PATTERNS, Pattern, Shares

Choices = Mapping[str, float]
Rules = dict[str, Choices]
"""Left side -> right side -> weight. A symbol that is no left side is a word."""

# construction: (what its subject may be, its verb class, what follows the verb)
FRAMES = {
    "unergative": ("animate", "unergative", ""),
    "object_omitted": ("animate", "omissible", ""),
    "unaccusative": ("any", "unaccusative", ""),
    "transitive": ("animate", "object", "NP-dobj-any"),
    "double_object": ("animate", "dative", "NP-iobj-animate NP-dobj-inanimate"),
    "to_dative": ("animate", "dative", "NP-dobj-inanimate PP-to"),
    "complement": ("animate", "saying", "SBAR-that"),
    "infinitive": ("animate", "control", "S-to"),
    "passive": ("any", "object", ""),
    "passive_double_object": ("animate", "dative", "NP-dobj-inanimate"),
    "passive_to_dative": ("inanimate", "dative", "PP-to"),
}
# Weights of the constructions in: any finite clause of training, an infinitive, and a relative clause that
# lacks its subject.
CLAUSES = {
    "unergative": 4.2,
    "object_omitted": 3,
    "unaccusative": 4.5,
    "transitive": 14,
    "double_object": 7,
    "to_dative": 6.5,
    "complement": 13.3,
    "infinitive": 7,
    "passive": 18,
    "passive_double_object": 11.5,
    "passive_to_dative": 11,
}
INFINITIVES = {
    "unergative": 12,
    "object_omitted": 8,
    "transitive": 40,
    "double_object": 15,
    "to_dative": 15,
    "complement": 10,
}
SUBJECT_RELATIVES = {"unergative": 2, "unaccusative": 2, "transitive": 4, "double_object": 1, "to_dative": 1}

HELD_OUT_BY_SHARE = 0.49
NAME_SHARE = 0.3
# Patterns and hints nest their PPs at the rate of training, so that only the position is new.
TRAINING = Shares(CLAUSES, {"pp": {"dobj": 0.275}, "rc": {"dobj": 0.071}}, by=0.63, deeper=(0.2, 0.08, 0.0))


def build_grammar(
    lexicon: Lexicon, shares: Shares = TRAINING, kinds: Mapping[str, Pattern] | None = None
) -> PCFG:
    """Build the grammar of several kinds of sentence. `ROOT-<kind>` derives one kind.

    The kind `train` is the ordinary sentences that `shares` describes. The other `kinds` are by default the
    paper's patterns and the hints.
    """
    kinds = {name: PATTERNS[name] for name in PAPER_PATTERNS} | HINTS if kinds is None else kinds
    rules = _sentences(shares, kinds) | _noun_phrases(shares) | _words(lexicon)
    symbols = {name: Nonterminal(name) for name in _reachable(rules)}
    productions = [
        ProbabilisticProduction(
            symbols[left], [symbols.get(s, s) for s in right.split()], prob=weight / sum(choices.values())
        )
        for left, choices in rules.items()
        if left in symbols
        for right, weight in choices.items()
        if weight > 0
    ]
    return PCFG(symbols["ROOT"], productions)


def _reachable(rules: Rules) -> set[str]:
    """The symbols that some sentence has. A parser would try the others in vain."""
    found, waiting = set(), {"ROOT"}
    while waiting:
        found |= waiting
        used = (right for left in waiting for right, weight in rules[left].items() if weight > 0)
        waiting = {symbol for right in used for symbol in right.split() if symbol in rules} - found
    return found


def has_position(construction: str, position: str) -> bool:
    """Tell whether a construction exists and has this position, other than the direct object, for a noun."""
    if construction not in FRAMES:
        return False
    if position == "iobj":
        return any(symbol in FRAMES[construction][2] for symbol in ("NP-iobj", "PP-to"))
    return position == "subj" or (position == "by" and construction.startswith("passive"))


def _sentences(shares: Shares, kinds: Mapping[str, Pattern]) -> Rules:
    rules: Rules = {"ROOT": {f"ROOT-{kind}": 1 for kind in ("train", *kinds)}}
    rules |= {f"ROOT-{kind}": {f"S-{kind} .": 1} for kind in ("train", *kinds)}

    def verb_phrase(construction: str, form: str, variant: str = "", swap: Mapping[str, str] = {}) -> str:
        """Add a frame's VP, with some of its symbols swapped for others, and return its symbol."""
        _, verb_class, rest = FRAMES[construction]
        rest = " ".join(swap.get(symbol, symbol) for symbol in rest.split())
        name = f"VP-{construction}-{form}{variant}"
        if construction.startswith("passive"):
            core = f"V-{verb_class}-participle {rest}"
            by = 1 if "PP-by" in swap else HELD_OUT_BY_SHARE if variant else shares.by
            rules[name] = {f"was {name}-main": 1}
            rules[f"{name}-main"] = {core: 1 - by, f"{core} {swap.get('PP-by', 'PP-by')}": by}
        else:
            rules[name] = {f"V-{verb_class}-{form} {rest}": 1}
        return name

    def clauses(weights: Choices, subject: str, variant: str, swap: Mapping[str, str]) -> Choices:
        return {
            f"NP-subj-{FRAMES[c][0]}{subject} {verb_phrase(c, 'past', variant, swap)}": weight
            for c, weight in weights.items()
        }

    rules["S-train"] = clauses(shares.clauses, "", "", {})
    for ending in ("", "-inner", "-pp", "-rc"):
        rules[f"PP-to{ending}"] = {f"to NP-iobj-animate{ending}": 1}
        rules[f"PP-by{ending}"] = {f"by NP-by-animate{ending}": 1}
    rules["SBAR-that"] = {"that S-train": 1}
    rules["S-to"] = {"VP-to": 1}
    rules["VP-to"] = {f"to {verb_phrase(c, 'base')}": w for c, w in INFINITIVES.items()}

    # An "inner" noun phrase may have a PP but no relative clause.
    objects = {f"NP-dobj-{noun}": f"NP-dobj-{noun}-inner" for noun in ("any", "inanimate")}
    symbols = {"subj": (), "iobj": ("NP-iobj-animate", "PP-to"), "by": ("PP-by",)}
    for kind, pattern in kinds.items():
        swap = {symbol: f"{symbol}-{pattern.modifier}" for symbol in symbols[pattern.position]}
        if pattern.position == "subj":
            rules[f"S-{kind}"] = clauses(pattern.clauses, f"-{pattern.modifier}", f"-{kind}", {})
        else:  # after an object with a relative clause, the modified noun could be that clause's
            rules[f"S-{kind}"] = clauses(pattern.clauses, "", f"-{kind}", objects | swap)

    # Relative clauses are active and hold no other, or "by" and objects could belong to either verb.
    inner = objects | {symbol: f"{symbol}-inner" for symbol in symbols["iobj"]}
    gap = inner | dict.fromkeys(objects, "")
    rules["S-subject_gap-animate"] = {
        verb_phrase(c, "past", "-inner", inner): w for c, w in SUBJECT_RELATIVES.items()
    }
    rules["S-subject_gap-inanimate"] = {verb_phrase("unaccusative", "past", "-inner"): 1}
    transitive, dative = (
        f"NP-subj-animate-inner {verb_phrase(c, 'past', '-gap', gap)}" for c in ("transitive", "to_dative")
    )
    rules["S-object_gap-animate"] = {transitive: 1}
    rules["S-object_gap-inanimate"] = {transitive: 3, dative: 1}
    rules["SBAR-relative-animate"] = {"that S-subject_gap-animate": 6, "that S-object_gap-animate": 4}
    rules["SBAR-relative-inanimate"] = {"that S-subject_gap-inanimate": 2, "that S-object_gap-inanimate": 8}
    return rules


def _noun_phrases(shares: Shares) -> Rules:
    def mix(*parts: tuple[float, Choices]) -> Choices:
        return {right: share * weight for share, choices in parts for right, weight in choices.items()}

    rules: Rules = {}
    for noun, animate in (("animate", 1.0), ("inanimate", 0.0), ("any", 0.4)):
        heads = {"animate": animate, "inanimate": 1 - animate}
        names = animate * NAME_SHARE
        plain = {"N-name": names, "DT N-animate": animate - names, "DT N-inanimate": 1 - animate}
        with_pp = {f"NP-head-{kind} PP-mod-1": share for kind, share in heads.items()}
        with_relative = {f"NP-head-{kind} SBAR-relative-{kind}": share for kind, share in heads.items()}
        for position in ("subj", "iobj", "dobj", "by"):
            pp, rc = (shares.modified.get(modifier, {}).get(position, 0) for modifier in ("pp", "rc"))
            name, inner = f"NP-{position}-{noun}", mix((1 - pp, plain), (pp, with_pp))
            rules[name] = mix((1 - rc, inner), (rc, with_relative))
            rules |= {f"{name}-inner": inner, f"{name}-pp": with_pp, f"{name}-rc": with_relative}

    places = {"in": "container", "on": "surface", "beside": "place"}
    for noun in ("animate", "inanimate", *places.values()):
        rules[f"NP-head-{noun}"] = {f"DT N-{noun}": 1}
    for depth, deeper in enumerate(shares.deeper, start=1):
        rules[f"PP-mod-{depth}"] = {f"{word} NP-place-{noun}-{depth}": 1 for word, noun in places.items()}
        for noun in places.values():
            nested = f"NP-head-{noun} PP-mod-{depth + 1}"
            rules[f"NP-place-{noun}-{depth}"] = {f"DT N-{noun}": 1 - deeper, nested: deeper}
    return rules


def _words(lexicon: Lexicon) -> Rules:
    def zipf(words: Iterable[str]) -> dict[str, float]:
        return {word: 1 / rank for rank, word in enumerate(words, start=1)}

    rules: Rules = {
        "DT": {"a": 1, "the": 1},
        "N-inanimate": {"N-thing": 85, "N-place": 15},
        "N-place": {"N-container": 1, "N-surface": 1, "N-landmark": 1},
    }
    rules |= {f"N-{name}": zipf(nouns) for name, nouns in lexicon.nouns.items()}
    for form in ("base", "past", "participle"):
        for name, verbs in lexicon.verbs.items():
            rules[f"V-{name}-{form}"] = zipf(getattr(verb, form) for verb in verbs)
        takes_object = {"transitive": 5, "omissible": 2, "unaccusative": 3}
        rules[f"V-object-{form}"] = {f"V-{name}-{form}": weight for name, weight in takes_object.items()}
    return rules


class Sampler:
    """Draws derivations from a grammar; nltk can only enumerate them.

    A noun that the sentence already has is drawn again. Rejecting the whole sentence instead would favour
    short sentences, the more so the smaller the lexicon.
    """

    REDRAWS = 20

    def __init__(self, grammar: PCFG) -> None:
        # Per symbol: the cumulative probabilities that a uniform draw is placed among, and the right sides.
        self._choices = {}
        for symbol in {production.lhs() for production in grammar.productions()}:
            productions = grammar.productions(lhs=symbol)
            bounds = list(accumulate(p.prob() for p in productions[:-1]))
            self._choices[str(symbol)] = bounds, [tuple(map(str, p.rhs())) for p in productions]

    def draw(self, kind: str, random: Random) -> tuple[Tree, list[str]] | None:
        """Draw a tree and its words, or return None if the sentence ran out of nouns."""
        choices, uniform = self._choices, random.random
        words: list[str] = []
        distinct = True

        def expand(symbol: str) -> Tree | str:
            nonlocal distinct
            if symbol not in choices:
                words.append(symbol)
                return symbol
            bounds, rights = choices[symbol]
            for _ in range(self.REDRAWS):
                right = rights[bisect(bounds, uniform())]
                if not (symbol.startswith("N-") and right[0] in words):
                    break
            else:
                distinct = False
            return Tree(symbol, [expand(child) for child in right])

        tree = expand(f"ROOT-{kind}")
        return (tree, words) if distinct else None
