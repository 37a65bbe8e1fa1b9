"""Sentences with the labels of the constituency concepts, from trees in the Penn Treebank's brackets."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from nltk import Tree

from innerworks.compgen.concepts import DEEPEST
from innerworks.compgen.corpus import Example
from innerworks.compgen.data.text_files import labelled_example, read_lines
from innerworks.core.errors import InputError

ESCAPES = {"-LRB-": "(", "-RRB-": ")"}
AFTER_PREPOSITION = {"to": "iobj", "by": "by"}


def read_trees(path: Path) -> list[Example]:
    """Every tree of the file. A tree may take several lines. Function tags and traces are dropped."""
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
            _mark(labels, tree, start=0, position="other", inside=())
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


def _mark(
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
        if (
            "VP" not in kinds
        ):  # No concept erases this. The authors' scheme tells verbs from auxiliaries by it.
            labels[start].add("VP.head")
    if name:
        labels[start].add(f"{name}.first{tag}")
        labels[start + len(node.leaves()) - 1].add(f"{name}.last{tag}")
    for number, child in enumerate(node):
        if isinstance(child, Tree):
            _mark(labels, child, start, _position(node, number, inside), (*inside, category), tag)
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
