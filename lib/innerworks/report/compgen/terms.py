"""The terms of the compgen study, as the page defines them where they first appear."""

from collections.abc import Iterable

from innerworks.report.compgen.names import display_name

_TERMS = {
    "Base model": "An encoder-decoder Transformer that is trained from scratch on the task.",
    "Test and generalisation sentences": "Neither kind occurs in training. Test sentences are built like the "
    "training ones, and generalisation sentences put familiar parts together in a way that training never "
    "did. Each such way is called a pattern.",
    "Exact match": "The percentage of sentences for which the model's whole output is right. Every score "
    "here is one, and differences are in percentage points.",
    "Subnetwork": "The base model with some of its weights switched off, and none changed. The choice of "
    "weights is called a mask. It is learned on further sentences of one pattern.",
    "Wrong rule": "A control, in which the mask is trained towards a backwards reading, such as “the room in "
    "the girl” for “the girl in the room”. The model cannot have learned that. If a mask learns it all the "
    "same, then a high score alone does not show that the model held the right rule.",
    "Twins": "Models like the base model, of which we know the answer. The negative twin learned every "
    "prepositional phrase backwards, so it never saw the right rule. The planted twin was tuned so that one "
    "fixed mask gets the patterns right, while the whole model still fails. The sham twin had the same "
    "tuning without the right answers.",
    "Learning curve": "A mask's score as it learns, on the sentences that no whole model gets right. A mask "
    "learns a gate between 0 and 1 for each weight. The paper rounds the gates, but that hides what was "
    "learned, so here each weight is scaled by its gate's mean. A verdict takes the mean of the curve, over "
    "steps that are evenly spaced on a log scale.",
    "Placebo": "An erasure of as many directions that needs no parse. It erases only what a word, or a word "
    "and its position, predict of the labels. The balanced erasure takes the rest: how the labels vary "
    "among uses of the same word.",
    "Concept scrubbing": "Erasing one kind of information from every layer of the encoder, so that no linear "
    "probe can read it, by a method called LEACE. If the score then falls, the model relied on it. As a "
    "control, the same number of random directions is erased.",
    "Constituency and dependency": "Two ways to describe syntax: which words form a phrase, and which word "
    "modifies which. “all” erases the whole description. “iobj-mod” erases only that a phrase modifies the "
    "indirect object, and “subj-mod” and “dobj-mod” do so for the subject and the direct object.",
    "Early in training": "At the first checkpoint from 40% of the training on, which is where the paper sees "
    "a plateau.",
}
_TASKS = {
    "mt": "Machine translation. The model reads a sentence and writes it in another language, which is "
    "Japanese in the built-in corpus.",
    "sp": "Semantic parsing. The model reads a sentence and writes its meaning as a logical form, which says "
    "who did what to whom.",
}
_PATTERNS = {
    "pp_iobj": "The pattern with a prepositional phrase (PP) on the indirect object, as in “The friend gave "
    "the girl in the room a hat”.",
    "pp_subj": "The pattern with a prepositional phrase on the subject, as in “The friend in the room broke "
    "a cup”.",
    "rc_subj": "The pattern with a relative clause (RC) on the subject, as in “The friend that slept broke a "
    "cup”.",
}


def terms(*names: str) -> dict[str, str]:
    """Give the definitions of these terms."""
    return {name: _TERMS[name] for name in names}


def abbreviations(keys: Iterable[str]) -> dict[str, str]:
    """Define those of a run's tasks and patterns that are known, under the names that figures give them."""
    known = _TASKS | _PATTERNS
    return {display_name(key): known[key] for key in keys if key in known}
