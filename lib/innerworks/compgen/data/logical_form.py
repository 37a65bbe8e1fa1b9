"""The logical form of a clause: COGS's, without brackets, commas or the variable prefix.

A variable is its word's position from 0. Definite nouns come first, each as `* noun 4 ;`. The other conjuncts
follow in the order of the words that they start with.
"""

from __future__ import annotations

from innerworks.compgen.corpus import Tokens
from innerworks.compgen.data.clauses import Clause, Noun


def logical_form(clause: Clause) -> Tokens:
    """The form of the sentence whose main clause this is."""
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
