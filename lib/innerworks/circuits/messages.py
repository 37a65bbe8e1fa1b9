"""What the engine and the study's runs of the model say to the user.

The words are kept apart from that code, on which stages depend, so that rewording one reruns nothing.
"""

import logging
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from innerworks.core.errors import InputError, InputWarning, UnusablePair

logger = logging.getLogger(__name__)

GIB = 2**30
PROBLEMS_SHOWN = 10

Ids = Sequence[int]

# Progress.

ATTRIBUTION = "attribution"
LEARNING = "learning"
POSITIONS = "positions"
MEANS = "mean outputs"
BATCHES = "batches"
MATRIX = "Faithfulness"
MEAN_MATRIX = "Faithfulness, mean ablation"
EAP_MATRIX = "Faithfulness, plain EAP"
LEARNED_MATRIX = "Faithfulness, learned circuits"
EQUAL_MATRIX = "Faithfulness, equally faithful circuits"
NECESSITY = "Necessity"
REWORDED = "Second wordings"
SIZES = "Circuit sizes"
EXACT = "Exact patching"


def patching(pairs: int) -> str:
    """The label of one batch's progress bar."""
    return f"patching {pairs} pairs"


def question(name: str) -> str:
    """The label of a question's progress bar."""
    return f"Questions: {name}"


def log_disagreement(record: Mapping[str, Any]) -> None:
    """Warn that the check of the engine failed."""
    logger.warning("The engine and TransformerLens DISAGREE on this model: %s", record)


def log_unverified(reason: str) -> None:
    """Warn that the check of the engine did not fit."""
    logger.warning("The check against TransformerLens was skipped. %s", reason)


# Arguments.


def unknown(what: str, value: object, choices: Iterable[str]) -> InputError:
    """For a name that is none of the choices."""
    return InputError(f"The {what} is {' or '.join(map(repr, choices))}, not {value!r}.")


def too_few(**counts: int) -> InputError:
    """For counts of which one is below 1."""
    return InputError(
        f"{' and '.join(counts)} must be at least 1, not {' and '.join(map(str, counts.values()))}."
    )


def bad_share(share: float) -> InputError:
    """For a circuit's size."""
    hint = " For a number of edges, write `top(edges=...)`." * (share > 1)
    return InputError(f"A circuit's share of the edges lies between 0 and 1, not {share}.{hint}")


def bad_size(share: object, edges: object, most: int) -> InputError:
    """For `top` with both sizes, neither, or a number of edges that the graph lacks."""
    if (share is None) == (edges is None):
        return InputError("Give either a share of the edges, or their number as `edges`.")
    return InputError(f"`edges` is a whole number from 0 to this graph's {most}, not {edges!r}.")


def bad_rate(rate: float) -> InputError:
    """For learning."""
    return InputError(f"The rate must be a number above 0, not {rate}.")


def bad_faithfulness(value: float) -> InputError:
    """For the smallest circuit."""
    return InputError(f"The faithfulness to reach is above 0 and at most 1, such as 0.85, not {value}.")


def prompts_not_told_apart() -> InputError:
    """Where faithfulness would divide by 0."""
    return InputError(
        "The metric is the same on the clean and the corrupted prompts, so nothing is faithful."
    )


def no_such_source(name: str, sources: Sequence[str]) -> InputError:
    """For the start of an edge's name."""
    return InputError(
        f"No edge starts at {name!r}. This model's sources are input, the heads {sources[1]} to "
        f"{sources[-2]}, and the MLPs m0 to {sources[-1]}. An edge is written as in {sources[1]}->logits."
    )


def no_such_destination(name: str, destinations: Sequence[str]) -> InputError:
    """For the end of an edge's name."""
    return InputError(
        f"No edge ends at {name!r}. This model's destinations are the heads' <q>, <k> and <v>, from "
        f"{destinations[0]} to {destinations[-3]}, the MLPs m0 to {destinations[-2]}, and logits."
    )


def edge_runs_backwards(source: str, destination: str) -> InputError:
    """For two nodes that no edge joins."""
    return InputError(f"There is no edge {source}->{destination}: {source} does not come before it.")


def unknown_in_circuit(name: str, text: str, known: Iterable[str], sources: Sequence[str]) -> InputError:
    """For a word in a circuit's text."""
    return InputError(
        f"In the circuit {text!r}, {name!r} is none of {', '.join(known)}, and no node from {sources[1]} to "
        f"{sources[-1]}. To subtract, put spaces around the minus sign."
    )


def unreadable_circuit(text: str) -> InputError:
    """For a circuit's text."""
    return InputError(
        f"The circuit {text!r:.200} cannot be read. Join names with ~, -, & and |, as in "
        "`own - (a1.h0 | m0->logits)`."
    )


def nothing_to_explore() -> InputError:
    """For an empty mapping."""
    return InputError("The explorer needs at least one task.")


def no_such_head(name: str, last: str) -> InputError:
    """For an attention pattern."""
    return InputError(f"{name!r} is no head. This model's are a0.h0 to {last}.")


def flat_at_clean(metric: str, scorer: str) -> InputError:
    """For KL with a scorer that takes only the clean run's gradient."""
    return InputError(
        f"{scorer!r} takes its gradient on the clean run, where that of {metric!r} is 0. "
        "Use 'eap-ig', or learn the scores."
    )


def metric_of_other_shape(name: str, values: Any, pairs: int) -> InputError:
    """For a user's function."""
    given = (
        f"one of shape {tuple(values.shape)}" if hasattr(values, "requires_grad") else type(values).__name__
    )
    return InputError(
        f"The metric {name} must give a tensor with a number per pair, ({pairs},), not {given}."
    )


def metric_without_gradient(name: str) -> InputError:
    """For a user's function that rounds, compares or detaches."""
    return InputError(f"The metric {name} has no gradient at the logits, so it cannot score edges.")


def own_metric_needed(name: str) -> InputError:
    """Files keep only the name of a user's function."""
    return InputError(f"The circuit was found by your metric {name}. Pass that, or another, as `metric`.")


def not_scores(given: object) -> InputError:
    """For a circuit, mostly."""
    return InputError(f"Scores are needed, from `attribute` or `learn`, not {type(given).__name__}.")


def not_pairs(given: object) -> InputError:
    """For a file's name, or rows of text, in the place of pairs."""
    return InputError(
        f"Pairs come from `circuits.read_pairs` or `circuits.Pair`, and {given!r:.60} does not."
    )


def not_a_circuit(given: object) -> InputError:
    """For scores, mostly."""
    return InputError(f"A circuit is needed, not {type(given).__name__}. `scores.top(share)` selects one.")


def different_models(first: object, second: object) -> InputError:
    """For scores or circuits of two graphs."""
    return InputError(f"These come from different models: {first} and {second}.")


def logits_of_sets() -> InputError:
    """For the logit difference where a pair has more than two answers."""
    return InputError("'logit_diff' compares two tokens, but a pair has a set of answers. Use 'prob_diff'.")


# The model and its memory.

ONE_PAIR = "one pair of this length"


def folder_changed(folder: str) -> InputError:
    """For a local model that is not the one that was pinned."""
    return InputError(
        f"The model folder {folder} has changed or moved since it was recorded. "
        "Run `dvc repro -f resolve_model`, then `dvc repro`."
    )


def not_finite(model: str, what: str) -> InputError:
    """For an overflow."""
    return InputError(f"The model {model} gave {what} that are not finite. Try float32.")


def no_room(model: str, what: str, needed: float, device: object, present: int) -> InputError:
    """For work that the estimate puts beyond the device. Sizes are in bytes."""
    return InputError(
        f"The model {model} needs a device with {needed / GIB:.1f} GiB for {what}, and {device} has "
        f"{present / GIB:.1f} GiB. Use bfloat16, shorter prompts, a smaller model or a larger device."
    )


def log_halving(pairs: int) -> None:
    """Warn that a batch is split."""
    logger.warning("Out of memory with %d pairs; trying half as many.", pairs)


def out_of_memory() -> InputError:
    """For a batch that cannot be split further."""
    return InputError("Out of memory with a single pair. Free the device, or use bfloat16 or a larger one.")


# Pairs. A message about one pair follows its place in the file, so it starts in lower case.


def _tokens(tokenizer: Any, ids: Ids) -> str:
    shown = [tokenizer.decode([token]) for token in ids[-40:]]
    return f"{'... ' if len(ids) > len(shown) else ''}{shown}"


def _answers(tokenizer: Any, sides: Sequence[Sequence[Ids]]) -> str:
    return " against ".join(", ".join(_tokens(tokenizer, ids) for ids in side) for side in sides)


def no_pairs() -> InputError:
    """For an empty task."""
    return InputError("There are no pairs.")


def unusable_pairs(problems: Sequence[tuple[int, str, InputError]], total: int) -> InputError:
    """For a task, from the number, origin and error of each pair that was refused."""
    lines = [f"{origin or f'pair {number}'}: {error}" for number, origin, error in problems]
    if len(problems) == PROBLEMS_SHOWN:
        lines.append(f"(stopped after {problems[-1][0]} of {total} pairs)")
    return InputError("Some pairs cannot be used with this model:\n  " + "\n  ".join(lines))


def too_long(limit: int) -> InputError:
    """For a prompt past the limit or the model's context."""
    return UnusablePair("a prompt is too long", f"a prompt is longer than the limit of {limit} tokens.")


def unequal_prompts(tokenizer: Any, clean: Ids, corrupted: Ids) -> InputError:
    """For prompts whose tokens do not line up."""
    return UnusablePair(
        "the prompts differ in token length",
        f"the clean prompt has {len(clean)} tokens, {_tokens(tokenizer, clean)}, and the corrupted one "
        f"{len(corrupted)}, {_tokens(tokenizer, corrupted)}. They must be equally long.",
    )


def same_prompts(tokenizer: Any, prompt: Ids) -> InputError:
    """For a pair without a difference."""
    return UnusablePair(
        "the prompts are the same",
        f"the clean and corrupted prompts are the same: {_tokens(tokenizer, prompt)}.",
    )


def trailing_space(tokenizer: Any, together: Ids) -> InputError:
    """For a prompt whose last token changes once the answer follows it."""
    return UnusablePair(
        "the prompt ends in a space",
        f"the prompt ends in a space that the tokenizer joins to the answer: {_tokens(tokenizer, together)}. "
        "Move the space to the answer.",
    )


def empty_answer() -> InputError:
    """For an answer without text."""
    return UnusablePair("an answer is empty", "an answer is empty.")


def empty_set() -> InputError:
    """For a side without answers."""
    return UnusablePair("an answer is empty", "a set of answers is empty.")


def same_answers(tokenizer: Any, sides: Sequence[Sequence[Ids]]) -> InputError:
    """For an answer on both sides."""
    return UnusablePair(
        "an answer is both correct and incorrect",
        f"the same answer is both correct and incorrect: {_answers(tokenizer, sides)}.",
    )


def no_telling_token(tokenizer: Any, sides: Sequence[Sequence[Ids]]) -> InputError:
    """For answers of which one is the start of another."""
    return UnusablePair(
        "no next token tells the answers apart",
        f"no single next token tells the answers apart: {_answers(tokenizer, sides)}.",
    )


def no_such_tokenizer(name: str, error: Exception) -> InputError:
    """For the tokenizer that a file's ids come from."""
    return InputError(
        f"the tokenizer {name!r} that made the ids cannot be loaded: {str(error).splitlines()[0]}"
    )


def id_out_of_range(token: int, tokenizer: Any) -> InputError:
    """For an id that the model does not have."""
    return UnusablePair(
        "a token id is not this model's",
        f"token id {token} is outside the model's vocabulary of {len(tokenizer)}, so it comes from "
        "another tokenizer. Give the answers as text.",
    )


def id_without_tokenizer(token: int, tokenizer: Any) -> InputError:
    """For an id whose maker is not named."""
    return InputError(
        f"the answer is a token id, {token}, which this model reads as {_tokens(tokenizer, [token])}. "
        "Name the tokenizer that made it with the option `tokenizer`, or give the answers as text."
    )


def id_of_another_token(token: int, maker: str, theirs: str | None, ours: str) -> InputError:
    """For an id that its maker and the model read differently."""
    return UnusablePair(
        "a token id is not this model's",
        f"token id {token} is {theirs!r} for {maker} but {ours!r} for this model. Give the answers as text.",
    )


def merging_answer(tokenizer: Any, answer: str, together: Ids) -> InputError:
    """For an answer that has no tokens of its own after its prompt."""
    return UnusablePair(
        "the answer merges with the prompt",
        f"the tokenizer merges the answer {answer!r} with the end of the prompt, "
        f"{_tokens(tokenizer, together)}, and has no token for it alone. End the prompt between two words.",
    )


def unknown_answer(tokenizer: Any, sides: Sequence[Sequence[Ids]]) -> InputError:
    """For an answer that is outside the vocabulary."""
    return UnusablePair(
        "an answer is unknown to the tokenizer",
        f"the tokenizer reads an answer as its unknown token: {_answers(tokenizer, sides)}.",
    )


def token_without_embedding(model: str, tokenizer: Any, token: int) -> InputError:
    """For an added token that the model was not resized for."""
    return InputError(
        f"The pairs use the token {tokenizer.decode([token])!r}, which was added to the tokenizer but has no "
        f"embedding in the model {model}. Avoid it, or resize the model's embeddings and train them."
    )


# Warnings: the work goes on.


def _warn(text: str) -> None:
    warnings.warn(text, InputWarning, stacklevel=2)


def warn_open_gap(origin: str, prompt: str, gap: str, answer: str) -> None:
    """Say what was chosen where a space may or may not belong before the answers."""
    _warn(
        f"{origin + ': ' if origin else ''}The answers are scored {'after' if gap else 'without'} a space, "
        f"as in {prompt[-30:] + gap + answer!r}. To choose for yourself, write them as they should be and "
        "use `verbatim`."
    )


def warn_negligible(probability: float, example: Any) -> None:
    """For a task whose answers the model would hardly ever give. The example is a row of `preview`."""
    _warn(
        f"The correct answers have a mean probability of only {probability:.2g}, so the circuit may be of "
        f"something other than you mean. After {example['prompt'][-40:]!r} the token "
        f"{example['correct'][:40]!r} is scored, and the model says {example['top']!r}. Check spaces and "
        "wording with `circuits.preview`."
    )


def warn_no_chat(model: str) -> None:
    """For plain prompts on a model that has a chat template."""
    _warn(
        f"The model {model} has a chat template, and these prompts do not use it. If it was tuned for chat, "
        "wrap them: `circuits.in_chat`, `--chat`, or `chat: true` in params.yaml."
    )


def warn_other_model(first: Any, second: Any) -> None:
    """For two `ModelId`s that are used together."""
    one, other = (
        f"{model.name} (weights {model.weights[:8]}, {model.dtype}, first token {model.first_token!r})"
        for model in (first, second)
    )
    _warn(f"A circuit of {one} is used with another model of the same shape: {other}.")


def warn_empty_circuits() -> None:
    """For an IoU that is 1 by convention alone."""
    _warn("Both circuits are empty, so their IoU of 1 says nothing. Choose a larger share.")


def warn_other_metric(found: str | None, used: str) -> None:
    """For a circuit that is judged by another metric than it was found by, without the user asking."""
    _warn(f"The circuit was found by {found!r}, but is measured by {used!r} here. Pass `metric` to choose.")
