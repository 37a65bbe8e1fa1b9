"""Read a user's labelled sentences: from label files, Penn Treebank trees, or CoNLL-U dependencies."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import conllu
from conllu.exceptions import ParseException
from nltk import Tree

from innerworks.compgen.data.concepts import DEEPEST, RELATIONS
from innerworks.compgen.data.corpus import Example
from innerworks.compgen.data.text_files import has_tags, labelled_example, read_lines
from innerworks.core.errors import InputError

ESCAPES = {"-LRB-": "(", "-RRB-": ")"}
AFTER_PREPOSITION = {"to": "iobj", "by": "by"}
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
_LIST = re.compile(r"\[([^][]*)\]")


def sentences_of(path: Path) -> Path:
    """Find the file of sentences that belongs to a label file."""
    wanted = f"{path.stem.lower().removesuffix('label')}en.txt"
    if found := next((other for other in path.parent.iterdir() if other.name.lower() == wanted), None):
        return found
    raise InputError(f"{path} has no {wanted} beside it, with the sentences that it labels.")


def read_label_file(path: Path) -> list[Example]:
    """Read one concept's labels in Kumon and Yanaka's form. A label's name is its column, counted from 0.

    `NAME_en.txt` has a sentence a line. That line of `NAME_label.txt` has a list such as `[0, 1, 0]` for each
    token, and may have one more at each end for their model's marks. A tag such as <en2jp> is dropped.
    """
    source = sentences_of(path)
    sentences = [tuple(line.split()) for line in read_lines(source) if line]
    lines = [(number, _LIST.findall(line)) for number, line in enumerate(read_lines(path), start=1) if line]
    if len(lines) != len(sentences):
        raise InputError(
            f"{source} has {len(sentences):,} sentences but {path} has {len(lines):,} lines of text. "
            "Each needs one line per sentence, and no title."
        )
    examples, widths, tag = [], set(), int(has_tags(sentences))
    for words, (number, lists) in zip(sentences, lines, strict=True):
        if len(lists) - len(words) not in (0, 2):
            raise InputError(
                f"{path}, line {number}: {len(lists)} lists for the {len(words)} tokens in {source.name}. "
                "Give a list such as [0, 1] for each token, and optionally one more at each end."
            )
        values = [_values(text) for text in lists]
        widths |= {*map(len, values)}
        if len(widths) > 1 or 0 in widths:
            raise InputError(
                f"{path}, line {number}: every list must hold only 0 and 1, and be equally long."
            )
        first, kept = (len(lists) - len(words)) // 2, len(words) - tag
        labels = [
            {str(column) for column, on in enumerate(row) if on} for row in values[first : first + kept]
        ]
        examples.append(labelled_example(words[:kept], labels, path, number))
    return examples


@lru_cache(maxsize=1024)  # a file has few different lists
def _values(text: str) -> tuple[bool, ...]:
    """The list's values, or none if one of them is not 0 or 1."""
    values = re.findall(r'[^\s,;"]+', text)
    return tuple(value[0] == "1" for value in values) if set(values) <= {"0", "1", "0.0", "1.0"} else ()


def read_trees(path: Path) -> list[Example]:
    """Read constituency labels from trees, which may span lines. Function tags and traces are dropped."""
    examples = []
    for number, text in _bracketed(path):
        try:
            tree = _plain(Tree.fromstring(text))
        except ValueError:
            raise InputError(
                f"{path}, line {number}: expected one tree whose brackets close, such as "
                "(S (NP (NNP Emma)) (VP (VBD slept)) (. .)). A comment starts with #."
            ) from None
        if words := [ESCAPES.get(word, word) for word in tree.leaves()]:
            labels: list[set[str]] = [set() for _ in words]
            _mark_phrase(labels, tree, start=0, position="other", inside=())
            examples.append(labelled_example(words, labels, path, number))
    return examples


def _bracketed(path: Path) -> Iterator[tuple[int, str]]:
    """Each tree's first line and its text, which ends with the line on which its brackets close."""
    first, text, still_open = 0, "", 0
    for number, line in enumerate(read_lines(path), start=1):
        if text or (line and not line.startswith("#")):
            first, text = first if text else number, f"{text} {line}"
            if (still_open := still_open + line.count("(") - line.count(")")) <= 0:
                yield first, text
                text, still_open = "", 0
    if text:
        yield first, text


def _plain(node: Tree) -> Tree:
    """The tree with bare categories and no empty phrases, and with an NP around the head before a PP."""
    category = re.split("(?<=.)[-=]", node.label().upper())[0]
    children = [child if isinstance(child, str) else _plain(child) for child in node if category != "-NONE"]
    children = [child for child in children if len(child)]
    kinds = [*map(_category, children)]
    if category == "NP" and "PP" in kinds[1:] and "NP" not in kinds[: (head := kinds.index("PP", 1))]:
        children[:head] = [Tree("NP", children[:head])]
    return Tree(category, children)


def _category(node: Tree | str) -> str:
    return "" if isinstance(node, str) else node.label()


def _mark_phrase(
    labels: list[set[str]], node: Tree, start: int, position: str, inside: tuple[str, ...], tag: str = ""
) -> None:
    """Mark the ends of a phrase that lies `inside` these categories, and of all under it."""
    category, kinds, name = node.label(), [*map(_category, node)], None
    if category == "NP":
        name = f"NP{min(inside.count('NP'), DEEPEST)}"
        tag = tag or (f"@{position}" if "PP" in kinds else "")  # the outermost NP with a PP decides
    elif category == "PP" and inside[-1:] == ("NP",):
        name, category = f"PP{min(inside.count('modifier') + 1, DEEPEST)}", "modifier"
    elif category == "VP":
        name = "VP"
        # No concept erases this label. The authors' scheme tells verbs from auxiliaries by it.
        if "VP" not in kinds:
            labels[start].add("VP.head")
    if name:
        labels[start].add(f"{name}.first{tag}")
        labels[start + len(node.leaves()) - 1].add(f"{name}.last{tag}")
    for number, child in enumerate(node):
        if isinstance(child, Tree):
            _mark_phrase(labels, child, start, _position(node, number, inside), (*inside, category), tag)
        start += len(child.leaves()) if isinstance(child, Tree) else 1


def _position(parent: Tree, number: int, inside: tuple[str, ...]) -> str:
    """What a child of `parent` is to its clause, if it is a noun phrase."""
    if parent.label() in ("S", "SQ", "SINV"):
        return "subj"
    if parent.label() == "VP":
        return "iobj" if "NP" in map(_category, parent[number + 1 :]) else "dobj"
    if parent.label() == "PP" and inside[-1:] == ("VP",):
        return AFTER_PREPOSITION.get(parent.leaves()[0].lower(), "other")
    return "other"


def read_conllu(path: Path) -> list[Example]:
    """Read dependency labels from a CoNLL-U file, without its ranges and empty nodes."""
    examples = []
    for filled, block in groupby(enumerate(read_lines(path), start=1), key=lambda line: bool(line[1])):
        numbers, lines = zip(*block, strict=True)
        if filled and not all(line.startswith("#") for line in lines):
            try:
                words = [w for w in conllu.parse("\n".join(lines))[0] if not isinstance(w["id"], tuple)]
                labels = _DependencyParse(words).labels
            except ParseException as error:
                raise InputError(
                    f"{path}, the sentence from line {numbers[0]}: {str(error).rstrip('.')}. "
                    "Expected CoNLL-U: a word a line in ten columns with tabs, "
                    "an empty line after each sentence, and # before a comment."
                ) from None
            examples.append(labelled_example([word["form"] for word in words], labels, path, numbers[0]))
    return examples


class _DependencyParse:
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
