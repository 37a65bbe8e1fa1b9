"""Write and compare logical forms. Ours are COGS's, without brackets, commas or the variable prefix.

A variable is its word's position from 0. Definite nouns come first, each as `* noun 4 ;`. The other conjuncts
follow in the order of the words that they start with.
"""

from collections import Counter
from collections.abc import Sequence

from innerworks.compgen.data.clauses import Clause, Noun
from innerworks.compgen.data.corpus import Tokens

Conjunct = tuple[str, ...]

SEPARATORS = (";", "AND")


def logical_form(clause: Clause) -> Tokens:
    """Write the logical form of the sentence whose main clause this is."""
    form = _Form()
    form.add_clause(clause)
    definite = "".join(f"* {word} {index} ; " for index, word in sorted(form.definite))
    conjuncts = [text for _, text in sorted(form.conjuncts, key=lambda conjunct: conjunct[0])]
    return tuple((definite + " AND ".join(conjuncts)).split())


class _Form:
    def __init__(self) -> None:
        self.definite: list[tuple[int, str]] = []
        self.conjuncts: list[tuple[int, str]] = []

    def add_clause(self, clause: Clause, understood: Noun | None = None) -> None:
        """`understood` is the noun that a relative clause modifies, or the subject of an infinitive."""
        links = [(clause.role(position), _term(noun)) for position, noun in clause.arguments.items()]
        if clause.embedded:
            infinitive = clause.construction == "infinitive"
            links.append(("xcomp" if infinitive else "ccomp", str(clause.embedded.index)))
            self.add_clause(clause.embedded, clause.arguments.get("subj", understood) if infinitive else None)
        if understood:
            # As in the authors' data: a relative clause's subject is first, anything else understood is last.
            position = clause.gap[0] if clause.gap else "subj"
            first = clause.gap and position == "subj"
            links.insert(0 if first else len(links), (clause.role(position), _term(understood)))
        for role, term in links:
            self.conjuncts.append((clause.index, f"{clause.verb.base} . {role} {clause.index} {term}"))
        for noun in clause.arguments.values():
            self.add_noun(noun)

    def add_noun(self, noun: Noun) -> None:
        word, index = noun.word, noun.index
        if noun.determiner == "the":
            self.definite.append((index, word))
        elif noun.determiner:
            self.conjuncts.append((index, f"{word} {index}"))
        if noun.pp:
            preposition, place = noun.pp
            self.conjuncts.append((index, f"{word} . nmod . {preposition} {index} {place.index}"))
            self.add_noun(place)
        if noun.relative:
            self.conjuncts.append((index, f"{word} . nmod {index} {noun.relative.index}"))
            self.add_clause(noun.relative, noun)


def _term(noun: Noun) -> str:
    return str(noun.index) if noun.determiner else noun.word


def same_meaning(predicted: Sequence[str], expected: Sequence[str]) -> bool:
    """Compare two logical forms, in our format or COGS's, whatever the order of their conjuncts.

    Exact match also scores that order, which carries no meaning (Wu, Manning and Potts 2023, ReCOGS).

    Args:
        predicted: A model's output, as tokens or as a string.
        expected: The target. Its variables are positions of words, and so are part of the answer.

    Returns:
        Whether both have the same conjuncts. A missing, repeated or empty conjunct is an error.
    """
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
    """Test `same_meaning` under any one-to-one renaming of numbers, which ReCOGS draws at random."""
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
    renamings = [[_widened(renaming, one, other) for other in theirs] for one in ours]
    choices = [[(at, wider) for at, wider in enumerate(row) if wider is not None] for row in renamings]
    first = min(range(len(ours)), key=lambda number: len(choices[number]))
    rest = ours[:first] + ours[first + 1 :]
    return any(_can_pair(rest, theirs[:at] + theirs[at + 1 :], wider) for at, wider in choices[first])


def _widened(renaming: dict[str, str], one: Conjunct, other: Conjunct) -> dict[str, str] | None:
    """The renaming, extended to turn `one` into `other`, if it can be."""
    if len(one) != len(other):
        return None
    wider = dict(renaming)
    for a, b in zip(one, other, strict=True):
        if b != (wider.setdefault(a, b) if a.isdecimal() and b.isdecimal() else a):
            return None
    return wider if len(set(wider.values())) == len(wider) else None
