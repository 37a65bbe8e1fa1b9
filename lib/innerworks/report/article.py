"""What the page says of a study in words. A study's report computes it from the tables, and stores it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from innerworks.core.files import read_json, reading, write_json

HOLDS, FAILS, UNTOLD, MOOT = "holds", "fails", "cannot be told", "does not apply"
_FILE, _KIND = "article.json", "report-article"


@dataclass(frozen=True)
class Verdict:
    """What a run shows about one claim.

    Attributes:
        claim: The claim, after its number.
        outcome: `HOLDS`, `FAILS`, `UNTOLD`, or `MOOT` if what the claim presupposes is not so.
        reason: Why, in whole sentences.
        case: What it was judged on, where one claim has several verdicts.
    """

    claim: str
    outcome: str
    reason: str
    case: str = ""


@dataclass(frozen=True)
class Section:
    """One question of a study. Its figures and tables are the items whose `section` is its title.

    Attributes:
        title: The question.
        answer: This run's answer.
        terms: The definition of each term that the section uses. The page gives a term once.
        example: Texts from the run, by their labels, which are shown with their line breaks.
        remark: What a reader must know before trusting the answer.
        verdicts: Those on the claims that the question covers.
        appendix: Whether it stands folded, after the questions of all studies.
    """

    title: str
    answer: str = ""
    terms: Mapping[str, str] = field(default_factory=dict)
    example: Mapping[str, str] = field(default_factory=dict)
    remark: str = ""
    verdicts: Sequence[Verdict] = ()
    appendix: bool = False


@dataclass(frozen=True)
class Article:
    """A study's `title`, the `opening` sentences of the first screen, and an `introduction` to the rest."""

    title: str
    opening: Sequence[str] = ()
    introduction: str = ""
    sections: Sequence[Section] = ()

    @property
    def tally(self) -> dict[str, int]:
        """How many verdicts have each outcome. It is empty if no claim was judged."""
        counts = Counter(verdict.outcome for section in self.sections for verdict in section.verdicts)
        outcomes = HOLDS, FAILS, UNTOLD, *[MOOT] * (MOOT in counts)
        return {outcome: counts[outcome] for outcome in outcomes} if counts else {}

    @property
    def claims(self) -> int:
        """How many claims those verdicts are on."""
        return len({verdict.claim for section in self.sections for verdict in section.verdicts})

    def save(self, folder: Path) -> None:
        """Write it into a study's folder of figures, such as plots/circuits."""
        write_json(folder / _FILE, _KIND, asdict(self))

    @classmethod
    def load(cls, folder: Path) -> "Article | None":
        """Read a folder's article. Figures of an earlier release have none."""
        if not (path := folder / _FILE).exists():
            return None
        values = read_json(path, _KIND)
        with reading(path, _KIND):
            values["sections"] = [
                Section(**section | {"verdicts": [Verdict(**verdict) for verdict in section["verdicts"]]})
                for section in values["sections"]
            ]
            return cls(**values)
