"""Who did what to whom in a derivation tree: the one reading from which both targets are written."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from innerworks.compgen.data.lexicon import VERB_OF_FORM, Verb

if TYPE_CHECKING:  # scoring compares logical forms, and need not wait for nltk
    from nltk import Tree

SUBJECT_ROLES = {
    "unaccusative": "theme",
    "passive": "theme",
    "passive_to_dative": "theme",
    "passive_double_object": "recipient",
}
ROLES = {"dobj": "theme", "iobj": "recipient", "by": "agent"}


@dataclass(slots=True)
class Noun:
    """A noun at its place in the sentence, with the PP (preposition and noun) or clause that modifies it."""

    word: str
    index: int
    determiner: str | None
    """None for a name."""
    pp: tuple[str, Noun] | None = None
    relative: Clause | None = None


@dataclass(slots=True)
class Clause:
    """A verb at its place in the sentence, with its arguments."""

    construction: str
    verb: Verb
    index: int
    arguments: dict[str, Noun] = field(default_factory=dict)
    """The nouns that the clause itself holds, by position (subj, dobj, iobj, by), in English order."""
    embedded: Clause | None = None
    """A that-complement or an infinitive."""
    gap: tuple[str, int] | None = None
    """In a relative clause: the position that "that" stands for, and the index of "that"."""

    @property
    def passive(self) -> bool:
        """Whether the clause is in the passive voice."""
        return self.construction.startswith("passive")

    def role(self, position: str) -> str:
        """Tell whether the noun in this position is the verb's agent, theme or recipient."""
        return SUBJECT_ROLES.get(self.construction, "agent") if position == "subj" else ROLES[position]


def analyse(tree: Tree) -> Clause:
    """Read the main clause from a tree whose root is `ROOT-<kind>`."""
    return _Reader().clause(tree[0])


class _Reader:
    """Walks a tree from left to right, counting words."""

    def __init__(self) -> None:
        self.index = 0

    def word(self, node: Tree | str) -> str:
        while not isinstance(node, str):
            node = node[0]
        self.index += 1
        return node

    def clause(self, tree: Tree) -> Clause:
        arguments = {"subj": self.noun(tree[0])} if len(tree) == 2 else {}
        phrase = tree[-1]
        if isinstance(phrase[0], str):  # "was" or "to"
            self.word(phrase[0])
            phrase = phrase[1]
        verb = VERB_OF_FORM[self.word(phrase[0])]
        clause = Clause(phrase.label().split("-")[1], verb, self.index - 1, arguments)
        for child in phrase[1:]:
            if isinstance(child[0], str):  # "that", "to" or "by"
                self.word(child[0])
                child = child[1]
            category, position, *_ = child.label().split("-")
            if category == "NP":
                arguments[position] = self.noun(child)
            else:
                clause.embedded = self.clause(child)
        return clause

    def noun(self, tree: Tree) -> Noun:
        if not tree[0].label().startswith("NP"):
            determiner = self.word(tree[0]) if len(tree) == 2 else None
            return Noun(self.word(tree[-1]), self.index - 1, determiner)
        noun = self.noun(tree[0])
        opener, rest = tree[1]
        if self.word(opener) == "that":
            gap = ("dobj" if len(rest) == 2 else "subj", self.index - 1)
            noun.relative = self.clause(rest)
            noun.relative.gap = gap
        else:
            noun.pp = (opener, self.noun(rest))
        return noun


def misread(clause: Clause, position: str) -> Clause:
    """Apply the wrong rule: in one position, what modifies and what is modified change places.

    The rule is as systematic as the right one, its targets have the same nouns and verbs, and nothing in
    training supports it.
    """
    relative = clause.arguments[position].relative
    return _swap_clauses(clause, position, relative) if relative else _reverse_chain(clause, position)


def _reverse_chain(clause: Clause, position: str) -> Clause:
    """Read a chain of PPs backwards: "the girl in the room" becomes "the room in the girl"."""
    noun = clause.arguments[position]
    head = replace(noun, pp=None)
    while noun.pp:
        preposition, noun = noun.pp
        head = replace(noun, pp=(preposition, head))
    return replace(clause, arguments=clause.arguments | {position: head})


def _swap_clauses(main: Clause, position: str, relative: Clause) -> Clause:
    """Swap the relative and the main clause: "the girl that slept ran" becomes "the girl that ran slept"."""
    assert relative.gap
    (gap, that), others = relative.gap, dict(main.arguments)
    noun = others.pop(position)
    noun = replace(noun, relative=replace(main, arguments=others, gap=(position, that)))
    arguments = relative.arguments | {gap: noun}
    in_english_order = sorted(arguments, key=lambda p: (p != "subj", p != gap))
    return replace(relative, arguments={p: arguments[p] for p in in_english_order}, gap=None)
