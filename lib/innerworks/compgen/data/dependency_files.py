"""Sentences with the labels of the dependency concepts, from a CoNLL-U file of Universal Dependencies."""

from __future__ import annotations

from collections import defaultdict
from itertools import groupby
from pathlib import Path

import conllu
from conllu.exceptions import ParseException

from innerworks.compgen.concepts import DEEPEST, RELATIONS
from innerworks.compgen.corpus import Example
from innerworks.compgen.data.text_files import labelled_example, read_lines
from innerworks.core.errors import InputError

EARLIER_NAMES = {"nsubjpass": "nsubj:pass", "dobj": "obj"}
"""What version 1 of Universal Dependencies, and parsers that follow it, call these relations."""
POSITIONS = {
    "nsubj": "subj",
    "nsubj:pass": "subj",
    "obj": "dobj",
    "iobj": "iobj",
    "obl:to": "iobj",
    "obl:by": "by",
}


def read_conllu(path: Path) -> list[Example]:
    """Every sentence of the file. Its words are the syntactic ones, without ranges and empty nodes."""
    examples = []
    for filled, block in groupby(enumerate(read_lines(path), start=1), key=lambda line: bool(line[1])):
        numbers, lines = zip(*block, strict=True)
        if filled and not all(line.startswith("#") for line in lines):
            try:
                words = [w for w in conllu.parse("\n".join(lines))[0] if not isinstance(w["id"], tuple)]
                labels = _Sentence(words).labels
            except ParseException as error:
                raise InputError(
                    f"{path}, the sentence from line {numbers[0]}: {str(error).rstrip('.')}. "
                    "Expected CoNLL-U: a word a line in ten columns with tabs, "
                    "an empty line after each sentence, and # before a comment."
                ) from None
            examples.append(labelled_example([word["form"] for word in words], labels, path, numbers[0]))
    return examples


class _Sentence:
    """Marks the words from the root down, so that each noun knows the position of its phrase."""

    def __init__(self, words: list[conllu.Token]) -> None:
        if [word["id"] for word in words] != list(range(1, len(words) + 1)):
            raise ParseException("its words are not numbered 1, 2, 3 and so on")
        if any(word.get("head") is None or word.get("deprel", "_") == "_" for word in words):
            raise ParseException("a word has no HEAD or DEPREL")
        self.words = words
        self.labels: list[set[str]] = [set() for _ in words]
        self.below: dict[int, list[int]] = defaultdict(list)
        for index, word in enumerate(words):
            self.below[word["head"] - 1].append(index)
        if sum(len(self._mark(root, "other", 0)) for root in self.below[-1]) != len(words):
            raise ParseException("not every word's HEAD leads to the root, 0")

    def _mark(self, head: int, position: str, depth: int) -> list[int]:
        """Label all under a word that lies in so many modifying PPs. Returns the word with all under it."""
        covered = [head]
        for dependent in self.below[head]:
            relation, tag = self._relation(head, dependent), ""
            if relation == "nmod":
                phrase, tag = self._mark(dependent, position, depth + 1), f"@{position}"
                # No dependency concept erases these. The authors' scheme finds a chain's first nmod by them.
                self.labels[min(phrase)].add(f"PP{min(depth + 1, DEEPEST)}.first{tag}")
                self.labels[max(phrase)].add(f"PP{min(depth + 1, DEEPEST)}.last{tag}")
            else:
                phrase = self._mark(dependent, POSITIONS.get(relation, "other"), depth)
            if relation == "nmod" or relation in RELATIONS:
                self.labels[head].add(f"{relation}.head{tag}")
                self.labels[dependent].add(f"{relation}.dependent{tag}")
            covered += phrase
        return covered

    def _relation(self, head: int, dependent: int) -> str:
        """`nmod` only for a PP on a noun, and `obl:PREPOSITION` for one on a verb."""
        relation = self.words[dependent]["deprel"].lower()
        if relation.partition(":")[0] not in ("nmod", "obl"):
            return EARLIER_NAMES.get(relation, relation)
        cases = [
            self.words[i]["form"] for i in self.below[dependent] if self.words[i]["deprel"].lower() == "case"
        ]
        if not cases or relation == "nmod:poss":
            return "other"
        on_a_verb = relation.startswith("obl") or str(self.words[head]["upos"]).upper() == "VERB"
        return f"obl:{cases[0].lower()}" if on_a_verb else "nmod"
