"""The paper's claims and two of ours, each as a measure that a run's tables give, with its controls.

`verdicts.py` judges them all by one rule. The paper gives few sizes, so one margin stands for "far better",
"about zero", "keeps" and "level" alike. It is the smallest remainder that the paper calls one.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from innerworks.analysis.compgen.published import COMPGEN_TABLE_2
from innerworks.compgen.data.concepts import KINDS
from innerworks.compgen.study.layout import BASE, NEGATIVE, PLANTED, SHAM, SUBNETWORK

MARGIN = 10.0
"""In points of exact match."""
EARLY = 0.4
"""The share of training from which the paper sees a plateau: 200 of its 500 epochs."""
_WITHOUT_SYNTAX = {
    "random_whitened": "random erasure",
    "placebo_word": "word placebo",
    "placebo_position": "position placebo",
}


@dataclass(frozen=True)
class Score:
    """One exact match that a run measures for each task, pattern and seed."""

    model: str = SUBNETWORK
    split: str = "gen"
    """`test`, `gen`, or `wrong` for the wrong rule's targets."""
    early: bool = False
    """At the first checkpoint from `EARLY` on, or else at the last."""
    erased: str | None = None
    """A concept, or `none` for no erasure on the sentences on which erasures are scored."""
    method: str = "leace"


@dataclass(frozen=True)
class Curve:
    """The mean of a mask's curve in the base model or a twin: with mean gates, on the sentences all miss."""

    model: str


@dataclass(frozen=True)
class Proof:
    """A score of the base model or a twin on validation sentences, from the table `twin_proofs`."""

    model: str
    mask: str = "none"
    split: str = "{pattern}.validation"
    rule: str = "right"


Term = Score | Curve | Proof


@dataclass(frozen=True)
class Measure:
    """A weighted sum of scores, and the side of a bound on which it should lie."""

    name: str
    weights: dict[Term, float]
    above: bool
    bound: float

    def __str__(self) -> str:
        return f"{self.name} {'>' if self.above else '<'} {self.bound:g}"


@dataclass(frozen=True)
class Claim:
    """One thing that the paper says of a task and a pattern."""

    number: str
    text: str
    measure: Measure
    published: str
    """The measure's value in the paper, in words where only a figure shows it."""
    controls: tuple[Measure, ...]
    """What must be so for the measure to mean what the claim takes it to mean."""
    premises: tuple[Measure, ...] = ()
    """What must be so for the claim to be about anything."""


def _level(name: str, score: Term, side: str, bound: float) -> Measure:
    return Measure(name, {score: 1}, side == ">", bound)


def _gap(name: str, first: Term, second: Term, side: str, bound: float) -> Measure:
    return Measure(name, {first: 1, second: -1}, side == ">", bound)


def _learned(*, early: bool = False) -> Measure:
    """A model that has yet to learn the task tells nothing about how it generalises."""
    return _level(f"{'early ' * early}base test", Score(BASE, "test", early), ">", 100 - MARGIN)


def _can_fall(*, early: bool = False) -> Measure:
    """Half of this is still the margin."""
    return _level(f"{'early ' * early}unerased", Score(erased="none", early=early), ">", 2 * MARGIN)


def _spared_by(method: str, concept: str) -> Measure:
    """An erasure of the concept's rank that knows no syntax keeps over half of the score."""
    weights: dict[Term, float] = {Score(erased=concept, method=method): 1, Score(erased="none"): -0.5}
    return Measure(f"{_WITHOUT_SYNTAX[method]} - unerased / 2", weights, True, 0)


def _erasure_controls(concept: str) -> tuple[Measure, ...]:
    """Neither random directions nor a placebo would do the harm."""
    return tuple(_spared_by(method, concept) for method in _WITHOUT_SYNTAX)


def _twins_are_proven() -> tuple[Measure, ...]:
    """Each twin is what it should be, and the planted one did not gain from merely seeing the sentences."""
    own_rule, planted = (
        Proof(NEGATIVE, split="validation with a PP", rule="backwards"),
        Proof(PLANTED, PLANTED),
    )
    return (
        _level("negative twin's own rule", own_rule, ">", 100 - 2 * MARGIN),
        _level("planted mask", planted, ">", 100 - 2 * MARGIN),
        _gap("planted mask - other mask", planted, Proof(PLANTED, "other"), ">", MARGIN),
        _gap("planted mask - no mask", planted, Proof(PLANTED), ">", MARGIN),
        _gap("sham curve - base curve", Curve(SHAM), Curve(BASE), "<", MARGIN),
        _gap("planted curve - negative curve", Curve(PLANTED), Curve(NEGATIVE), ">", MARGIN),
    )


def _about_table_2(task: str, pattern: str) -> Iterator[Claim]:
    def published(first: tuple[str, str], second: tuple[str, str]) -> str:
        return f"{COMPGEN_TABLE_2[task, *first][0] - COMPGEN_TABLE_2[task, *second][0]:.1f}"

    gen = f"{pattern}.gen"
    yield Claim(
        "1",
        "The base model generalises poorly",
        _gap("base test - gen", Score(BASE, "test"), Score(BASE), ">", MARGIN),
        published(("", "test"), ("", gen)),
        (_learned(),),
    )
    gain = _gap("subnetwork - base gen", Score(), Score(BASE), ">", MARGIN)
    between: dict[Term, float] = {Curve(BASE): 1, Curve(PLANTED): -0.5, Curve(NEGATIVE): -0.5}
    yield Claim(
        "2a",
        "The model holds a subnetwork that does far better",
        Measure("base curve - midpoint of the twins", between, True, 0),
        "",
        (_learned(), *_twins_are_proven()),
    )
    yield Claim(
        "2b",
        "The subnetwork keeps its test accuracy",
        _gap("base - subnetwork test", Score(BASE, "test"), Score(split="test"), "<", MARGIN),
        published(("", "test"), (pattern, "test")),
        (_learned(),),
        (gain,),
    )
    text = "A learned mask does far better than the whole model"
    yield Claim("2c", text, gain, published((pattern, gen), ("", gen)), (_learned(),))


def _destroys(number: int, text: str, variant: str, published: str) -> Iterator[Claim]:
    """A claim for each kind of concept, whose name fills the gap in `text`."""
    for letter, kind in zip("ab", KINDS, strict=True):
        concept = f"{kind}.{variant}"
        measure = _level(f"left without {concept}", Score(erased=concept), "<", MARGIN)
        controls = _erasure_controls(concept)
        yield Claim(f"{number}{letter}", text.format(kind), measure, published, controls, (_can_fall(),))


def _about_erasure_of_iobj() -> Iterator[Claim]:
    yield from _destroys(3, "Erasing all {} destroys generalisation", "all", "very low")
    concept = "constituency.iobj-mod"
    left, controls = Score(erased=concept), _erasure_controls(concept)
    survives = _level(f"left without {concept}", left, ">", MARGIN)
    text = "Some accuracy survives the erasure of iobj-mod"
    yield Claim("4", text, survives, "10 to 40", controls, (_can_fall(),))
    left_early = replace(left, early=True)
    formed = _level("left early", left_early, ">", MARGIN)
    premises = survives, _can_fall(early=True)
    yield Claim("5a", "That remainder forms early", formed, "10 to 40", controls, premises)
    stays = _gap("left early - at the end", left_early, left, "<", MARGIN)
    yield Claim("5b", "That remainder stays", stays, "about 0", controls, (formed,))
    yield from _about_syntax(concept)


def _about_erasure_of_subj() -> Iterator[Claim]:
    yield from _destroys(6, "Erasing subj-mod {} leaves nothing", "subj-mod", "about 0")
    can_rise = _level("unerased", Score(erased="none"), "<", 100 - MARGIN)
    for letter, kind in zip("cd", KINDS, strict=True):
        concept = f"{kind}.dobj-mod"
        yield Claim(
            f"6{letter}",
            f"Erasing dobj-mod {kind} helps",
            _gap(f"gain without {concept}", Score(erased=concept), Score(erased="none"), ">", 0),
            "a rise",
            (*_erasure_controls(concept), can_rise),
            (_can_fall(),),
        )
    yield from _about_syntax("constituency.subj-mod")


def _about_syntax(concept: str) -> Iterator[Claim]:
    """Our own two questions about the labels of the held-out phrase."""

    def by(method: str) -> Score:
        return Score(erased=concept, method=method)

    beyond_words = _gap("word placebo - erased", by("placebo_word"), by("leace"), ">", MARGIN)
    text = "Erasing the phrase's syntax does more harm than erasing what its words predict"
    yield Claim("8a", text, beyond_words, "", (), (_can_fall(),))
    in_context = _gap("random - balanced erasure", by("random_whitened"), by("balanced"), ">", MARGIN)
    text = "Erasing only what word and position do not predict does harm"
    yield Claim("8b", text, in_context, "", (_spared_by("random_whitened", concept),), (_can_fall(),))


def _about_training(task: str, pattern: str) -> Iterator[Claim]:
    def rise(model: str, side: str, bound: float) -> Measure:
        return _gap(f"{model} gen at the end - early", Score(model), Score(model, early=True), side, bound)

    # In the paper the rise comes after the task is learned. Before that, everything rises.
    controls = (_learned(early=True),)
    if (task, pattern) == ("mt", "pp_iobj"):
        yield Claim("7a", "The base model levels off early", rise(BASE, "<", MARGIN), "about 0", controls)
    if (task, pattern) == ("sp", "pp_iobj"):
        level = rise(SUBNETWORK, "<", MARGIN)
        yield Claim("7c", "The subnetwork levels off early", level, "about 0", controls)
    else:
        yield Claim("7b", "The subnetwork keeps rising", rise(SUBNETWORK, ">", 0), "a rise", controls)


def claims_about(task: str, pattern: str) -> Iterator[Claim]:
    """Yield all that the paper claims of a task and a pattern, if the pattern is one of its own."""
    about_erasure = {"pp_iobj": _about_erasure_of_iobj, "pp_subj": _about_erasure_of_subj}
    if pattern in about_erasure:
        yield from _about_table_2(task, pattern)
        yield from about_erasure[pattern]()
        yield from _about_training(task, pattern)
