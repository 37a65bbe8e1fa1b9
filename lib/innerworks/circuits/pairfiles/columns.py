"""Which column plays which part in a pair."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from innerworks.core.errors import InputError

PROMPTS = ("clean", "corrupted")
ANSWERS = ("correct", "incorrect")
ROLES = PROMPTS + ANSWERS
_ID_ENDINGS = ("_idx", "_id", "_ids", "_token_id", "_token_ids")
# In order of preference: text goes before ids because it suits every model.
_USUAL_NAMES = {
    "clean": ("clean", "clean_prompt"),
    "corrupted": ("corrupted", "corrupted_prompt", "corrupt", "corrupt_prompt"),
    **{
        role: (role, f"{role}_answer", *(role + ending for ending in _ID_ENDINGS), in_auto_circuit)
        for role, in_auto_circuit in zip(ANSWERS, ("answers", "wrong_answers"), strict=True)
    },
}
_KEYS = (*ROLES, *(f"{role}_{kind}" for role in ANSWERS for kind in ("ids", "text")))
_ITEM = re.compile(r"(.+)\[([0-9]{1,4})\]")
_RECIPES = "docs/pair-files.md has a recipe, under"
_BLIMP_LACKS = {
    "one_prefix_prefix": "one prompt and two answers. It lacks a corrupted prompt, after which the bad word "
    f"would be right: {_RECIPES} 'BLiMP'.",
    "two_prefix_word": "two prompts and one answer. It lacks the answer that would be right after the bad "
    f"prefix: {_RECIPES} 'BLiMP'.",
    "sentence_good": "whole sentences only. It lacks two prompts, and an answer after each: use a paradigm "
    "with one_prefix or two_prefix fields.",
}


@dataclass(frozen=True)
class Column:
    """A column of a file. `declared` is true where the user said whether it holds token `ids` or text."""

    index: int
    name: str
    ids: bool
    declared: bool
    item: int | None = None
    """Where the column holds lists: the place of the one item to take."""


def _plain_name(header: str) -> str:
    """The form in which `Correct IDs`, `correctIds` and `correct_ids` are the same."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", header))
    return re.sub(r"[\W_]+", "_", spaced.casefold()).strip("_")


class ColumnFinder:
    """Finds the four columns in a header, by their usual names or by the user's mapping."""

    def __init__(self, mapping: Mapping[str, str], name: str) -> None:
        self._file = name
        self._mapped: dict[str, str] = {}
        self._kinds: dict[str, str] = {}
        for key, header in mapping.items():
            if key not in _KEYS:
                raise InputError(
                    f"{name}: `columns` has the key {key!r}. Its keys are {', '.join(_KEYS)}, and its "
                    "values are the names in the file."
                )
            role, _, kind = key.partition("_")
            if role in self._mapped:
                raise InputError(f"{name}: `columns` names more than one column for {role}.")
            self._mapped[role], self._kinds[role] = header, kind

    def count(self, header: Sequence[str]) -> int:
        """How many of the four columns this row names."""
        return sum(bool(self._find(role, header)[0]) for role in ROLES)

    def locate(self, header: Sequence[str], origin: str) -> dict[str, Column]:
        """The column of each role. A missing, repeated or shared one is refused."""
        places = {role: self._find(role, header) for role in ROLES}
        if missing := [role for role in ROLES if not places[role][0]]:
            wanted = [f"{self._mapped[r]!r} (for {r})" if r in self._mapped else repr(r) for r in missing]
            present = ", ".join(repr(cell[:40]) for cell in header[:30] if cell.strip())
            raise InputError(
                f"{origin}: no column named {' or '.join(wanted)} among {present}. A pair file has the "
                f"header {', '.join(ROLES)}; map other names with `columns`, as in {missing[0]}=NAME."
                + _what_is_lacking(header, missing)
            )
        found: dict[str, Column] = {}
        for role, ((index, *others), item) in places.items():
            name = header[index].strip()
            if others:
                raise InputError(
                    f"{origin}: columns {index + 1} and {others[0] + 1} are both named {name!r}. Rename one."
                )
            for other, column in found.items():
                if column.index == index and (column.item == item or None in (column.item, item)):
                    raise InputError(
                        f"{origin}: column {name!r} cannot be both {other} and {role}. If it holds lists of "
                        f"the two, map them as {other}={name}[0] and {role}={name}[1]."
                    )
            kind = self._kinds.get(role)
            ids = kind == "ids" if kind else role in ANSWERS and _plain_name(name).endswith(_ID_ENDINGS)
            found[role] = Column(index, name, ids, declared=bool(kind), item=item)
        return found

    def _find(self, role: str, header: Sequence[str]) -> tuple[list[int], int | None]:
        """Where a role's name stands in the header, and the item that a name such as `answers[0]` picks."""
        name = self._mapped.get(role)
        if name is None:
            return _places(_USUAL_NAMES[role], header), None
        picked = None if name in header else _ITEM.fullmatch(name)
        name, item = (picked[1], int(picked[2])) if picked else (name, None)
        exact = [index for index, cell in enumerate(header) if cell == name]
        return exact or _places([_plain_name(name)], header), item


def _places(wanted: Sequence[str], header: Sequence[str]) -> list[int]:
    """The columns that bear the first of these plain names that the header has."""
    names = [_plain_name(cell[:200]).replace("_", "") for cell in header]
    for name in wanted:
        if name and (places := [i for i, other in enumerate(names) if other == name.replace("_", "")]):
            return places
    return []


def _what_is_lacking(header: Sequence[str], missing: Sequence[str]) -> str:
    """More sentences for the kinds of published file that no mere renaming turns into pairs."""
    for name, lack in _BLIMP_LACKS.items():
        if _places([name], header):
            return f" This BLiMP file has {lack}"
    if set(missing) - set(ANSWERS):
        return ""
    if _places(["answers"], header):
        return " If `answers` holds [correct, incorrect], map correct=answers[0] and incorrect=answers[1]."
    return (
        " If the file has only a label, such as a threshold or a class, it lacks the answers that the label "
        f"stands for: {_RECIPES} 'Files with only a label'."
    )
