"""The labels that a generated corpus stores for each word: its brackets and its dependencies."""

from collections.abc import Collection

from nltk import Tree

from innerworks.compgen.data.clauses import Clause, Noun
from innerworks.compgen.data.concepts import DEEPEST
from innerworks.compgen.data.corpus import Tokens


def token_labels(tree: Tree, clause: Clause, modifiers: Collection[str] = ()) -> tuple[Tokens, ...]:
    """List every label of every word of a tree, whose analysis is `clause`.

    Relative clauses are marked only if `rc` is among the `modifiers` that the corpus's patterns study.
    """
    labels: list[set[str]] = [set() for _ in tree.leaves()]
    _mark_phrases(labels, tree, start=0, noun_phrases=0, tag="")
    _mark_clause(labels, clause)
    if "rc" in modifiers:
        _mark_relative_clauses(labels, tree)
    return tuple(tuple(sorted(names)) for names in labels)


def _mark_phrases(labels: list[set[str]], node: Tree | str, start: int, noun_phrases: int, tag: str) -> int:
    """Mark the ends of the phrases under `node`, which lies in so many NPs. Returns the index after it."""
    if isinstance(node, str):
        return start + 1
    category, *details = node.label().split("-")
    name = None
    if category == "NP":
        name = f"NP{min(noun_phrases, DEEPEST)}"
        noun_phrases += 1
        # The outermost NP with a PP gives its position to all that lies inside it.
        if not tag and node[-1].label().startswith("PP"):
            tag = f"@{details[0]}"
    elif category == "PP" and details[0] == "mod":
        name = f"PP{details[1]}"
    elif category == "VP":
        name = "VP"
    end = start
    for child in node:
        end = _mark_phrases(labels, child, end, noun_phrases, tag)
    if name:
        labels[start].add(f"{name}.first{tag}")
        labels[end - 1].add(f"{name}.last{tag}")
    return end


def _mark_clause(labels: list[set[str]], clause: Clause) -> None:
    """Basic Universal Dependencies: "that" fills a relative clause's gap; an infinitive has no subject."""
    relations = {
        "subj": "nsubj:pass" if clause.passive else "nsubj",
        "dobj": "obj",
        "iobj": "obl:to" if clause.construction.endswith("to_dative") else "iobj",
    }
    dependents = [(position, noun.index) for position, noun in clause.arguments.items()]
    for position, index in [*dependents, clause.gap] if clause.gap else dependents:
        if position in relations:
            labels[clause.index].add(f"{relations[position]}.head")
            labels[index].add(f"{relations[position]}.dependent")
    for position, noun in clause.arguments.items():
        _mark_noun(labels, noun, position)
    if clause.embedded:
        _mark_clause(labels, clause.embedded)


def _mark_noun(labels: list[set[str]], noun: Noun, position: str) -> None:
    if noun.relative:
        _mark_clause(labels, noun.relative)
    while noun.pp:
        labels[noun.index].add(f"nmod.head@{position}")
        noun = noun.pp[1]
        labels[noun.index].add(f"nmod.dependent@{position}")


def _mark_relative_clauses(labels: list[set[str]], node: Tree, start: int = 0) -> None:
    """Mark each relative clause under `node`, the NP that has it, and the link from its noun to its verb."""
    if node.label().startswith("NP") and node[-1].label().startswith("SBAR"):
        (head, relative), position = node, node.label().split("-")[1]
        that, last = start + len(head.leaves()), start + len(node.leaves()) - 1
        verb = last - len(relative[1][-1].leaves()) + 1  # the clause ends in its VP, which is active
        ends = {"RCNP.first": start, "RCNP.last": last, "RC.first": that, "RC.last": last}
        for name, index in (ends | {"acl:relcl.head": that - 1, "acl:relcl.dependent": verb}).items():
            labels[index].add(f"{name}@{position}")
        return  # relative clauses do not nest
    for child in node:
        if isinstance(child, Tree):
            _mark_relative_clauses(labels, child, start)
        start += len(child.leaves()) if isinstance(child, Tree) else 1
