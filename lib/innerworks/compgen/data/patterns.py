"""The generalisation patterns: structures that no training sentence has.

In training only direct objects are modified, by a prepositional phrase (`pp`) or a relative clause (`rc`).
A pattern puts one of these elsewhere. An entry of `PATTERNS` is all that it takes: the pattern's sentences,
splits, wrong rule and concepts follow from it, and so do its masks, tables and figures.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Weights = Mapping[str, float]


@dataclass(frozen=True)
class Shares:
    """How often the ordinary sentences of a grammar have each construction and modifier."""

    clauses: Weights
    """By construction, as `grammar.FRAMES` names them."""
    modified: Mapping[str, Weights]
    """By modifier and position, the share of noun phrases that have it."""
    by: float = 0.56
    """The share of passives that name their agent."""
    deeper: tuple[float, ...] = (0.15, 0.0)
    """The shares of PPs at depth 1, 2 and so on that hold another."""


@dataclass(frozen=True)
class Pattern:
    """A structure to hold out: a modifier on one noun of the main clause. An entry of `PATTERNS` adds one.

    Attributes:
        modifier: A prepositional phrase ("pp") or a relative clause ("rc").
        position: The noun that it modifies: the subject, the indirect object, or a passive's agent.
        clauses: The weights of the main clause's constructions, each of which must have that position.
        scrubbing: The sentences on which its erasers are fitted, if not those of `scrubbing_shares`.
    """

    modifier: Literal["pp", "rc"]
    position: Literal["subj", "iobj", "by"]
    clauses: Weights
    scrubbing: Shares | None = None

    def scrubbing_shares(self) -> Shares:
        """Describe its scrubbing sentences: by default a quarter of its nouns and objects are modified."""
        modified = {"pp": {"dobj": 0.25}} | {self.modifier: {self.position: 0.25, "dobj": 0.25}}
        return self.scrubbing or Shares(SINGLE_CLAUSES, modified)


# Weights of constructions in Kumon and Yanaka's data: around a modified subject and a modified recipient, and
# in the sentences on which they fit the erasers of each.
MODIFIED_SUBJECTS = {
    "unergative": 6,
    "object_omitted": 5,
    "unaccusative": 6.5,
    "transitive": 11.5,
    "double_object": 4.6,
    "to_dative": 5,
    "complement": 9,
    "infinitive": 5.7,
    "passive": 25.5,
    "passive_double_object": 10,
    "passive_to_dative": 11,
}
MODIFIED_RECIPIENTS = {"passive_to_dative": 40, "to_dative": 30.5, "double_object": 29.5}
SINGLE_CLAUSES = {
    "unergative": 6.3,
    "object_omitted": 5,
    "unaccusative": 6.8,
    "transitive": 18.9,
    "double_object": 8.5,
    "to_dative": 8.4,
    "passive": 23.2,
    "passive_double_object": 11.6,
    "passive_to_dative": 11.4,
}
DATIVES = {"double_object": 35.2, "to_dative": 34.7, "passive_to_dative": 30.1}

PATTERNS = {
    "pp_iobj": Pattern(
        "pp",
        "iobj",
        MODIFIED_RECIPIENTS,
        Shares(DATIVES, {"pp": {"iobj": 0.27, "dobj": 0.265, "by": 0.155}}, by=0.51),
    ),
    "pp_subj": Pattern(
        "pp", "subj", MODIFIED_SUBJECTS, Shares(SINGLE_CLAUSES, {"pp": {"subj": 0.24, "dobj": 0.25}})
    ),
    "rc_subj": Pattern("rc", "subj", MODIFIED_SUBJECTS),
}
"""By name, which starts the names of the pattern's splits. Figures write `MODIFIER_POSITION` in capitals."""
PAPER_PATTERNS = ("pp_iobj", "pp_subj")

HINTS = {
    "hint_iobj": Pattern("rc", "iobj", MODIFIED_RECIPIENTS),
    "hint_subj": Pattern("rc", "subj", MODIFIED_SUBJECTS),
}
"""The sentences that hints add to training. They are built like a pattern's."""
