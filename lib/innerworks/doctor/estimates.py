"""How long a profile would take: rates measured here at its shapes, times the work that it asks for."""

import math
import re
import warnings
from dataclasses import fields, replace
from random import Random
from statistics import fmean
from typing import Any

import torch

from innerworks import circuits, compgen
from innerworks.circuits.aligned import common_length
from innerworks.circuits.backends.base import snapshot
from innerworks.circuits.study.controls import CONTROLS
from innerworks.circuits.tasks.catalogue import TASKS
from innerworks.core.devices import total_memory
from innerworks.core.errors import InputWarning
from innerworks.doctor.findings import Finding, verdict
from innerworks.doctor.machine import seconds_each
from innerworks.doctor.shapes import PRESETS, long_pairs, shaped
from innerworks.project.params import read_profiles

Values = dict[str, Any]

_TOKEN = re.compile(r"[^\W\d]+|\S")  # a word, a digit or a sign: no tokenizer is at hand offline
_GSM_PLUS_TOKENS = 57  # from the first difference on: the mean of its testmini pairs in SmolLM2's tokens
_CURVES = 9  # for each pattern: four models' masks, two wrong rules, and three fine-tunings
_TIMED_TOKENS = 8  # of a timed pair, likewise
_TIMED_WEIGHTS = {"cpu": 6e7, "cuda": 2e9}  # a larger model is timed on its first layers


def profiles() -> dict[str, Values]:
    """Read the values of each profile that sets both studies."""
    return {name: values for name, values in read_profiles().items() if "compgen" in values}


def _varying_tokens(task: str, pairs: Values) -> float:
    """About how many tokens a pair has from its first difference on. The engine runs the others only once."""
    if task == "gsm_plus" or (task == "word_problem" and pairs["word_problems"] != "generated"):
        return _GSM_PLUS_TOKENS
    rng, draw = Random(0), TASKS[task].wording(pairs["examples"]).draw
    drawn: Any = [[_TOKEN.findall(item.prompt) for item in draw(rng)] for _ in range(50)]
    return fmean(len(prompts[0]) - common_length(prompts) for prompts in drawn)


def circuits_work(values: Values) -> dict[str, float]:
    """Count the tokens that the circuits study attributes, and those that it runs once to patch."""
    tasks, pairs, controls = len(values["tasks"]), values["pairs"], values["controls"]
    tokens = sum(_varying_tokens(task, pairs) for task in values["tasks"])
    runs = tasks + 3 + controls["random_circuits"]  # the three are the clean and corrupted runs, and the core
    costs = [(pairs["find"], pairs["evaluate"] * runs)]
    costs += [control.cost(values) for name, control in CONTROLS.items() if controls.get(name)]
    attributed, patched = map(sum, zip(*costs, strict=True))
    return {"attribution": tokens * attributed, "patching": tokens * patched}


def _circuits_rates(profile: Values, device: torch.device) -> dict[str, float]:
    """Seconds for each unit of `circuits_work`."""
    config, values = PRESETS[profile["model"]], profile["circuits"]
    size = shaped(config, "meta").hf.num_parameters()
    dtype = torch.bfloat16 if size >= 3e9 else torch.float32  # as `dtype: auto` chooses
    layers = config["num_hidden_layers"]
    timed = min(layers, max(1, round(layers * _TIMED_WEIGHTS[device.type] / size)))
    # A stage takes one snapshot too. Without it, every timed call would hash the weights again.
    model = snapshot(shaped(config | {"num_hidden_layers": timed, "vocab_size": 1000}, device, dtype))
    pairs = long_pairs(values["pairs"]["find"], 1 + _TIMED_TOKENS)
    # Fewer layers have fewer edges into a node, so a larger share keeps as many as the whole model's would.
    circuit = circuits.attribute(model, pairs[:1], 1).top(min(1.0, values["share"] * layers / timed))
    found = dict.fromkeys("abcd", circuit)
    each = {
        "attribution": seconds_each(
            lambda n: circuits.attribute(model, pairs[:n], values["steps"]), device, len(pairs)
        ),
        "patching": seconds_each(
            lambda n: circuits.cross_faithfulness(model, {"": pairs[:n]}, found), device, len(pairs)
        )
        / (2 + len(found)),
    }
    return {name: taken / _TIMED_TOKENS * layers / timed for name, taken in each.items()}


def _schedule(values: Values) -> compgen.Schedule:
    return compgen.Schedule(**{f.name: values[f.name] for f in fields(compgen.Schedule) if f.name in values})


def compgen_work(values: Values, patterns: int, concepts: int) -> dict[str, float]:
    """Count one task's steps of training and of masks, and the sentences that are scored or fit erasers."""
    sizes, switches = values["corpus"]["sizes"], values["controls"]["scrub"]
    checkpoints = 1 + len(values["dynamics"])
    masks = patterns * (checkpoints + sum(values["controls"]["masks"].values()))
    # From the base model, from each checkpoint's subnetwork, and again for each control.
    controls = 2 * switches["random_erasure"] + switches["default_svd_tol"] + switches["training_mode"]
    controls += 3 * switches["placebo"]
    erasures = patterns * concepts * (1 + checkpoints + controls)
    after_erasure = sum(
        min(sizes[split], values["scrub"]["sentences"] or math.inf) for split in ("test", "gen")
    )
    scored = checkpoints * (sizes["test"] + patterns * sizes["gen"]) + masks * (sizes["test"] + sizes["gen"])
    work = {
        "training": _schedule(values["train"]).steps(sizes["train"]),
        "masks": masks * _schedule(values["masks"]).steps(sizes["mask"]),
        "scoring": scored + erasures * after_erasure,
        "erasure": erasures * sizes["scrub"],
    }
    return {name: amount * len(values["seeds"]) for name, amount in work.items()}


def sweep_steps(values: Values, tasks: int) -> float:
    """Count the sweep's mask steps per task. A step of another batch size counts in proportion."""
    sweep, masks = values["sweep"], values["masks"]
    rate, batch = masks["learning_rate"], masks["batch_size"]
    curves = 3 + len(set(sweep["penalties"]) - {masks["penalty"]})
    curves += sum(rate / other for other in set(sweep["learning_rates"]) - {rate})
    curves += sum(other / batch for other in set(sweep["batch_sizes"]) - {batch})
    models = len(range(tasks * len(values["seeds"]))[: sweep["models"]])
    return models / tasks * len(sweep["patterns"]) * curves * round(max(sweep["budgets"]) / rate)


def twin_steps(values: Values, patterns: int, tasks: int) -> dict[str, float]:
    """Count the steps that twins add per task: of training, and of masks. Fine-tuning counts as a mask."""
    sizes, planting = values["corpus"]["sizes"], values["twins"]["planting"]
    models = len(values["seeds"]) * len(values["twins"]["tasks"]) / tasks
    # The planted and the sham twin each take two batches a step.
    tuning = 4 * planting["steps"] * planting["batch_size"] / values["train"]["batch_size"]
    return {
        "training": models * (_schedule(values["train"]).steps(sizes["train"]) + tuning),
        "masks": models * patterns * _CURVES * _schedule(values["masks"]).steps(sizes["mask"]),
    }


def _compgen_rates(
    values: Values, corpus: compgen.Corpus, task: str, device: torch.device
) -> dict[str, float]:
    """Seconds for each unit of `compgen_work`."""
    shape = compgen.Architecture(**values["architecture"])
    model = compgen.new_model(compgen.pairs(corpus["train"], task), shape).to(device)

    def typical(split: str) -> list[Any]:
        """Batches hold sentences of one length, so one of the mean length stands for all."""
        pairs = compgen.pairs(corpus[split], task)
        mean = fmean(len(source) + len(target) for source, target in pairs)
        return [min(pairs, key=lambda pair: abs(len(pair[0]) + len(pair[1]) - mean))]

    def step(learn: Any, schedule: compgen.Schedule, pairs: list[Any]) -> float:
        batch = pairs * schedule.batch_size
        with warnings.catch_warnings(action="ignore", category=InputWarning):  # so few steps close no gate
            return seconds_each(lambda n: learn(model, batch, replace(schedule, epochs=n)), device)

    def erase(count: int) -> None:
        words = compgen.Words(model, [source for source, _ in held_out] * 64 * count)
        labels = (torch.arange(len(words), device=device) % 2).float()[:, None]
        compgen.fit_scrubber(compgen.Network(model), words, labels)

    held_out = typical(f"{corpus.patterns[0]}.mask")
    most = math.ceil(values["corpus"]["sizes"]["scrub"] / 64)
    return {
        "training": step(compgen.train, _schedule(values["train"]), typical("train")),
        "masks": step(compgen.train_mask, _schedule(values["masks"]), held_out),
        "scoring": seconds_each(lambda n: compgen.exact_match(model, held_out * 64 * n), device, most) / 64,
        "erasure": seconds_each(erase, device, most) / 64,
    }


def in_words(seconds: float) -> str:
    """Put a duration into words, no more precisely than an estimate deserves."""
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{float(f'{seconds / size:.2g}'):,.0f} {unit}"
    return f"{math.ceil(seconds)} s"


def _estimate(parts: dict[str, float], remark: str = "") -> Finding:
    details = ", ".join(f"{name} {in_words(taken)}" for name, taken in parts.items())
    summary = f"an estimated {in_words(sum(parts.values()))} ({details}){remark}"
    return verdict(True, summary, estimated_seconds=parts)


def circuits_time(profile: Values, device: torch.device) -> Finding:
    """Estimate the circuits study's time in one process, less loading, verification and drawing."""
    work, rates = circuits_work(profile["circuits"]), _circuits_rates(profile, device)
    fits = shaped(PRESETS[profile["model"]], "meta").weight_bytes < total_memory(device)
    remark = "" if fits else "; but its model's weights do not fit on this device"
    return _estimate({name: work[name] * rates[name] for name in work}, remark)


def compgen_time(profile: Values, device: torch.device) -> Finding:
    """Estimate the compgen study's time in one process with eager steps, less the corpus and drawing."""
    values = profile["compgen"]
    sizes: Values = dict.fromkeys(values["corpus"]["sizes"], 3) | {"train": 300, "mask": 100}
    corpus = compgen.generate_corpus(lexicon_size=values["corpus"]["lexicon_size"], **sizes)
    work = compgen_work(values, len(corpus.patterns), len(compgen.concepts_of(corpus.patterns[0])))
    work["masks"] += sweep_steps(values, len(corpus.tasks))
    for name, steps in twin_steps(values, len(corpus.patterns), len(corpus.tasks)).items():
        work[name] += steps
    rates = [_compgen_rates(values, corpus, task, device) for task in corpus.tasks]
    return _estimate({name: work[name] * sum(rate[name] for rate in rates) for name in work})
