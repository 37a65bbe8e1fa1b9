"""Which column plays which part in a pair."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from innerworks.pipeline.errors import InputError

PROMPTS = ("clean", "corrupted")
ANSWERS = ("correct", "incorrect")
ROLES = PROMPTS + ANSWERS
_ID_ENDINGS = ("_idx", "_id", "_ids", "_token_id", "_token_ids")
# In order of preference: text goes before ids because it suits every model.
_USUAL_NAMES = {
    "clean": ("clean", "clean_prompt"),
    "corrupted": ("corrupted", "corrupted_prompt", "corrupt", "corrupt_prompt"),
    **{role: (role, f"{role}_answer", *(role + ending for ending in _ID_ENDINGS)) for role in ANSWERS},
}
_KEYS = (*ROLES, *(f"{role}_{kind}" for role in ANSWERS for kind in ("ids", "text")))


@dataclass(frozen=True)
class Column:
    """`declared` is true where the user said whether the column holds ids or text."""

    index: int
    name: str
    ids: bool
    declared: bool


def plain_name(header: str) -> str:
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
        return sum(bool(self._places(role, header)) for role in ROLES)

    def locate(self, header: Sequence[str], origin: str) -> dict[str, Column]:
        """The column of each role. A missing, repeated or shared one is refused."""
        places = {role: self._places(role, header) for role in ROLES}
        if missing := [role for role in ROLES if not places[role]]:
            wanted = [f"{self._mapped[r]!r} (for {r})" if r in self._mapped else repr(r) for r in missing]
            present = ", ".join(repr(cell[:40]) for cell in header[:30] if cell.strip())
            raise InputError(
                f"{origin}: no column named {' or '.join(wanted)} among {present}. A pair file has the "
                f"header {', '.join(ROLES)}; map other names with `columns`, as in {missing[0]}=NAME."
            )
        found: dict[str, Column] = {}
        for role, (index, *others) in places.items():
            name = header[index].strip()
            if others:
                raise InputError(
                    f"{origin}: columns {index + 1} and {others[0] + 1} are both named {name!r}. Rename one."
                )
            if twin := next((other for other, column in found.items() if column.index == index), None):
                raise InputError(f"{origin}: column {name!r} cannot be both {twin} and {role}.")
            kind = self._kinds.get(role)
            ids = kind == "ids" if kind else role in ANSWERS and plain_name(name).endswith(_ID_ENDINGS)
            found[role] = Column(index, name, ids, declared=bool(kind))
        return found

    def _places(self, role: str, header: Sequence[str]) -> list[int]:
        if role in self._mapped and self._mapped[role] in header:
            return [index for index, cell in enumerate(header) if cell == self._mapped[role]]
        names = [plain_name(cell[:200]).replace("_", "") for cell in header]
        for wanted in [plain_name(self._mapped[role])] if role in self._mapped else _USUAL_NAMES[role]:
            if wanted and (places := [i for i, name in enumerate(names) if name == wanted.replace("_", "")]):
                return places
        return []
