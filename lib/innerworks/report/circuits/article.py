"""The circuits study as an article: its opening, and its questions with this run's answers and verdicts."""

import re
from dataclasses import replace

from innerworks.report.article import HOLDS, Article, Section, Verdict
from innerworks.report.circuits import answers, english, sharing, summaries
from innerworks.report.circuits.results import BUILT_IN_SOURCES, Results
from innerworks.report.circuits.terms import terms
from innerworks.report.circuits.verdicts import conclusion, verdict
from innerworks.report.prose import joined

TASKS = "Can the model do the tasks?"
LESIONS = "Do the tasks need different neurons?"
EXCLUSIVE = "Do some neurons serve calculating alone?"
CROSSED = "Do tasks share by their answers, or by what they do?"
CIRCUITS = "Does a small circuit do each task?"
ENGLISH = "Do the findings of the paper's English version recur?"
OVERLAP = "Do the circuits have edges in common?"
TRANSFER = "Can one task's circuit do another task?"
NUMBERS = "Is it calculation that sets circuits apart, or numbers?"
FURTHER = "Further claims"

ALL_CLAIMS = "All claims, and how they are judged"
PAIRS = "The pairs"
MORE_NEURONS = "More on neurons and effects"
MORE_ENGLISH = "More on the English version"
GROUPS = "Tests of the groups"
PAPERS_TEN = "The paper's ten tasks alone"
CONTROLS = "Controls"
ANATOMY = "The circuits one by one"

_SECTION_OF_CLAIM = {"2": OVERLAP, "9": NUMBERS, "10": NUMBERS, "11": LESIONS, "12": EXCLUSIVE, "13": CROSSED}
_SECTION_OF_CLAIM |= dict.fromkeys("1345678", TRANSFER) | dict.fromkeys(["E1", "E2", "E3"], ENGLISH)
_HEADLINES = (("11a", "11b", "12a"), ("E1", "E2", "E3a"), ("1", "2", "10a"))
"""The claims that the opening states, whatever their verdicts. The last three stand in for the others."""
_NAMED_IN_OPENING = 8  # with more tasks, a list of those that share parts would fill the first screen
_VERDICTS = (
    "Each question below ends with the claims that bear on it: the paper's, and some of our own. A claim "
    "holds or fails only if this run's evidence is clear, and else it cannot be told. “The paper” is the "
    "Japanese one."
)
_ENGLISH_VERDICTS = "Claims that start with E are those of its English version."


def _why_no_verdicts(results: Results) -> str:
    if "sources" in results and results["sources"].source.isin(BUILT_IN_SOURCES).any():
        return "This run is of a release that did not yet judge the paper's claims."
    return "This run has none of the built-in tasks, so it does not judge the paper's claims."


def _opening(results: Results, outcomes: dict[str, str]) -> list[str]:
    has_lesions, compared = results.has_rows("lesions"), len(results.tasks) > 1 and results.has_edges
    measured = answers.lesions(results) if has_lesions else answers.circuits(results)
    if outcomes:
        on_neurons, of_english, on_edges = (conclusion(outcomes, family) for family in _HEADLINES)
        found = joined(on_neurons, answers.numbers_alone(results), of_english) or on_edges
    else:
        named = len(results.solved) <= _NAMED_IN_OPENING
        measured = joined(measured, sharing.by_neurons(results) if has_lesions and named else "")
        found = joined(
            answers.circuits(results) * has_lesions,
            answers.overlap(results) if compared else "",
            sharing.by_circuits(results) if compared and named else "",
        )
    solves = joined(answers.solves(results), answers.only_prefers(results))
    return [sentence for sentence in (solves, measured, found) if sentence]


def _on_neurons(results: Results, outcomes: dict[str, str]) -> list[Section]:
    lesions, uncertain, grammar = "", "", answers.grammar(results) if "11a" in outcomes else {}
    if results.has_rows("lesions"):
        # Grammar is only a part of the group "language", so means by group would seem to contradict 11a.
        lesions = joined(answers.lesions(results, by_group=not grammar), sharing.by_neurons(results))
        uncertain = answers.uncertain_lesions(results)
    effect = ["Effect"] * ("11b" in outcomes)
    return [
        Section(
            LESIONS,
            joined(conclusion(outcomes, ["11a", "11b"]), lesions),
            terms("Neuron", "Lesion") | grammar | terms(*effect),
            remark=joined(answers.numbers_alone(results), uncertain),
        ),
        Section(EXCLUSIVE, conclusion(outcomes, ["12a", "12b"])),
    ]


def _on_edges(results: Results, outcomes: dict[str, str]) -> list[Section]:
    compared = len(results.tasks) > 1 and results.has_edges
    overlap = answers.overlap(results, by_group=True) if compared else ""
    transfer = joined(answers.transfer(results), sharing.by_circuits(results)) if compared else ""
    judged = ["Effect", "Mutual faithfulness"] * ("1" in outcomes)
    scorer = "EAP-IG (edge attribution patching with integrated gradients)"
    scorer = scorer if results.scorer == "eap-ig" else f"the scorer {results.scorer}"
    scored = f"The edges were scored by {scorer}." * results.has_edges
    theirs = [outcome for number, outcome in outcomes.items() if number.startswith("E")]
    recur = f"This run bears out {theirs.count(HOLDS)} of that version's {len(theirs)} claims." * bool(theirs)
    departures = english.departures(results["english_protocol"]) if "english_protocol" in results else ""
    return [
        Section(
            CIRCUITS,
            joined(answers.circuits(results), answers.random_circuits(results), scored),
            terms("Edge", "Circuit", "Faithfulness", "IoU", "Split-half IoU"),
            remark=answers.weak_circuits(results),
        ),
        Section(
            ENGLISH,
            joined(recur, conclusion(outcomes, ["E1", "E2", "E3a"])),
            terms("Mutual faithfulness"),
            remark=departures,
        ),
        Section(OVERLAP, joined(conclusion(outcomes, ["2"]), overlap), terms(*judged[:1])),
        Section(TRANSFER, joined(conclusion(outcomes, ["1"]), transfer), terms(*judged)),
        Section(
            NUMBERS,
            joined(conclusion(outcomes, ["9a", "10a"]), answers.calculation_or_numbers(results)),
            terms("Effect"),
        ),
    ]


def article(results: Results) -> Article:
    """Put a run's tables into words."""
    claims = results["claims"].to_dict("records") if "claims" in results else []
    outcomes = {row["claim"]: row["verdict"] for row in claims}
    verdicts: dict[str, list[Verdict]] = {}
    for row in claims:
        title = _SECTION_OF_CLAIM.get(re.sub(r"[a-z]$", "", row["claim"]), FURTHER)
        verdicts.setdefault(title, []).append(verdict(row))

    tasks = Section(
        TASKS,
        joined(answers.solves(results), answers.incompetence(results)),
        terms("Minimal pair", "Gap", "Solved") | answers.groups(results),
        answers.example(results),
        summaries.negligible_note(results),
    )
    effects = joined(conclusion(outcomes, ["13a", "13b", "13c"]), answers.crossed(results))
    crossed = Section(CROSSED, effects, terms("Crossed tasks", "Effect"))
    neurons, edges = _on_neurons(results, outcomes), _on_edges(results, outcomes)
    # Without lesions, the crossed tasks are compared by their edges alone.
    questions = [*neurons, crossed, *edges] if results.has_rows("lesions") else [*edges, *neurons, crossed]
    appendix = (ALL_CLAIMS, PAIRS, MORE_NEURONS, MORE_ENGLISH, GROUPS, PAPERS_TEN, CONTROLS, ANATOMY)
    sections = [tasks, *questions, Section(FURTHER), *(Section(title, appendix=True) for title in appendix)]

    if len(results.tasks) == 1:
        title = f"What does {results.model} use for {results.tasks[0]}?"
    else:
        title = f"Do tasks share {'neurons and ' * results.has_rows('lesions')}circuits in {results.model}?"
    return Article(
        title,
        _opening(results, outcomes),
        joined(_VERDICTS, _ENGLISH_VERDICTS * (ENGLISH in verdicts)) if claims else _why_no_verdicts(results),
        [replace(section, verdicts=verdicts.get(section.title, [])) for section in sections],
    )
