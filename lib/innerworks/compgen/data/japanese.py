"""The Japanese translation of a clause: head-final, without determiners, with verbs split into morphemes."""

from functools import cache
from typing import Literal

from innerworks.compgen.data.clauses import Clause, Noun
from innerworks.compgen.data.corpus import Tokens
from innerworks.compgen.data.lexicon import JAPANESE_NOUNS

Form = Literal["plain", "past", "passive"]

PARTICLES = {"subj": ("が",), "by": ("に", "よっ", "て"), "iobj": ("に",), "dobj": ("を",)}
PLACES = {"on": "上", "in": "中", "beside": "横"}

# A consonant-stem verb's last kana: (what replaces it before the past ending, that ending, before れ)
CONSONANT_STEMS = {
    "う": ("っ", "た", "わ"),
    "つ": ("っ", "た", "た"),
    "る": ("っ", "た", "ら"),
    "く": ("い", "た", "か"),
    "ぐ": ("い", "だ", "が"),
    "す": ("し", "た", "さ"),
    "ぶ": ("ん", "だ", "ば"),
    "む": ("ん", "だ", "ま"),
}


@cache
def conjugate(entry: str, form: Form) -> Tokens:
    """Put a verb, written as in the lexicon, in the plain non-past, the past or the passive past."""
    *link, verb = entry.split("+")
    if verb.endswith("する"):
        noun = verb.removesuffix("する")
        forms = [noun, "する"], [noun, "し", "た"], [noun, "さ", "れ", "た"]
    elif verb.endswith("-る"):
        stem = verb.removesuffix("-る")
        forms = [stem + "る"], [stem, "た"], [stem, "られ", "た"]
    else:
        before_past, past, before_passive = CONSONANT_STEMS[verb[-1]]
        forms = [verb], [verb[:-1] + before_past, past], [verb[:-1] + before_passive, "れ", "た"]
    return (*link, *forms[("plain", "past", "passive").index(form)])


def translate(clause: Clause) -> Tokens:
    """Translate the sentence whose main clause this is."""
    return (*_clause(clause), "。")


def _clause(clause: Clause, infinitive: bool = False) -> list[str]:
    """The subject, the agent of a passive, the other arguments in English order, then the verb."""
    tokens: list[str] = []
    for position in sorted(clause.arguments, key=lambda p: (p != "subj", p != "by")):
        tokens += _noun(clause.arguments[position])
        tokens += PARTICLES[position]
    if clause.embedded:
        tokens += _clause(clause.embedded, infinitive=clause.construction == "infinitive")
    verb = (
        clause.verb.japanese_intransitive if clause.construction == "unaccusative" else clause.verb.japanese
    )
    tokens += conjugate(verb, "plain" if infinitive else "passive" if clause.passive else "past")
    return tokens


def _noun(noun: Noun) -> list[str]:
    word = JAPANESE_NOUNS[noun.word]
    if noun.pp:
        preposition, place = noun.pp
        return [*_noun(place), "の", PLACES[preposition], "の", word]
    return [*_clause(noun.relative), word] if noun.relative else [word]
