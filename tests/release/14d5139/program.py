"""A user's program against release 14d5139: every name that its docs showed. Never edit it to make it pass.

It runs in a copy of `run/` with e4ed7a3's language model beside it, and leaves in `results` what
`expected.json` holds from that release. Of what rests on a random draw, or on how pairs are halved or folded,
it keeps only the shape.
"""

import inspect
import io
import runpy
import shutil
import sys
import warnings
from contextlib import chdir, redirect_stdout
from importlib.metadata import entry_points
from pathlib import Path
from unittest.mock import patch

import numpy as np
import openpyxl
import pandas as pd
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import innerworks.doctor
import innerworks.pipeline.errors
import innerworks.report.page
from innerworks import circuits, compgen, pictures
from innerworks.compgen.data.statistics import describe, split_table
from innerworks.pipeline.files import read_table
from innerworks.pipeline.params import load_params
from innerworks.standalone import run_circuits

results = {}


def flat(values):
    return np.asarray(values, dtype=float).ravel().tolist()


def has(table, columns):
    """Those of the columns that the table has. A later release may add others."""
    return [name for name in columns.split() if name in table]


def there(folder, names):
    return [name for name in names.split() if Path(folder, name).exists()]


def shapes(tensors):
    return sorted(f"{name} {list(values.shape)}" for name, values in tensors.items())


def started(main, *words):
    """Whether a command succeeds, and what it prints."""
    with patch.object(sys, "argv", ["innerworks", *words]), redirect_stdout(io.StringIO()) as printed:
        try:
            main()
        except SystemExit as end:
            return not end.code, printed.getvalue()
    return True, printed.getvalue()


def command(line):
    return started(entry_points(group="console_scripts")["innerworks"].load(), *line.split())


def margin(logits, pairs):
    return torch.stack(
        [
            row[list(p.correct)].sum() - 2 * row[list(p.incorrect)].sum()
            for row, p in zip(logits, pairs, strict=True)
        ]
    )


# pair-files.md
tokenizer = AutoTokenizer.from_pretrained("language-model")
tokenizer.chat_template = "So {{ messages[0]['content'] }} ."
shutil.copytree("language-model", "chat-model")
tokenizer.save_pretrained("chat-model")

model = circuits.load_model(
    model="language-model", tokenizer=None, device="cpu", dtype="float32", revision=None, first_token=True
)
in_memory = circuits.load_model(
    AutoModelForCausalLM.from_pretrained("language-model"), tokenizer=tokenizer, first_token=False
)
own = circuits.read_pairs(path="own.csv", verbatim=False, encoding="cp1252")
sets = [circuits.Pair(clean="Maria said", corrupted="John said", correct=["she", "we"], incorrect="he")]

book = openpyxl.Workbook()
sheet = book.create_sheet("v2")
sheet.append(["clean", "corrupted", "verb", "incorrect"])
for row in pd.read_csv("own.csv").to_numpy().tolist():
    sheet.append(row)
sheet.append(["The keys", "The key", "", "is"])
sheet.append(["The keys", "The old key", "are", "is"])
book.save("book.xlsx")
read = circuits.read_pairs("book.xlsx", columns={"correct": "verb"}, sheet="v2", skip_unusable=True)
usable = circuits.usable_pairs(pairs=read, tokenizer=model.tokenizer)
results["usable"] = [len(read), sum(read.dropped.values()), len(usable), sum(usable.dropped.values())]

ids = tokenizer.convert_tokens_to_ids(["are", "is"])
Path("ids.csv").write_text(f"clean,corrupted,correct_idx,incorrect_idx\nThe keys,The key,{ids[0]},{ids[1]}\n")
Path("two.jsonl").write_text('{"clean": "The keys", "corrupted": "The key", "answers": [" are", " is"]}\n')
forms = [
    *circuits.read_pairs("ids.csv", tokenizer="language-model"),
    *circuits.read_pairs(
        "two.jsonl", columns={"correct": "answers[0]", "incorrect": "answers[1]"}, verbatim=True
    ),
]
seen = circuits.preview(model=model, pairs=forms)
results["preview"] = has(seen, "prompt correct incorrect probability top")
results["probability"] = flat(seen.probability)
(chat,) = circuits.in_chat(pairs=own[:1], tokenizer=tokenizer, reply=" we think")
results["chat"] = [chat.clean, chat.corrupted]

# python.md and tutorial.md
scores = circuits.attribute(
    model=model,
    pairs=own,
    steps=3,
    method="eap-ig",
    metric="logit_diff",
    folds=2,
    batch_size=3,
    checkpoint="kept",
)
circuit = scores.top(share=0.3)
results["eap-ig"] = flat(scores.values)
results["eap"] = flat(circuits.attribute(in_memory, own, method="eap").values)
results["midpoint"] = flat(circuits.attribute(model, own, method="midpoint").values)
results["sets of answers"] = flat(circuits.attribute(model, sets).values)
for name, metric in {"prob_diff": "prob_diff", "kl": "kl", "own metric": margin}.items():
    results[name] = flat(circuits.attribute(model, own, 2, metric=metric).nodes().score * 100)
results["edges"] = scores.to_frame().edge.tolist()
results["best"] = flat(scores.to_frame().nlargest(5, "score").score)
results["nodes"] = scores.nodes().node.tolist()
results["circuit"] = circuit.to_frame().edge.tolist()
results["pruned"] = np.flatnonzero(circuit.prune().mask).tolist()
results["origin"] = [
    f"{x.metric} {x.method} {x.model.name} {x.model.dtype} {x.model.first_token} {bool(x.model.weights)}"
    for x in (scores, circuit)
]

for objective in ("match", "maximise"):
    learned = circuits.learn(
        model=model,
        pairs=own,
        objective=objective,
        steps=2,
        batch_size=2,
        rate=0.1,
        metric="logit_diff",
        seed=1,
        start=scores,
        share=0.3,
        checkpoint="kept",
    )
    results[objective] = [learned.method, str(learned.values.shape)]

signed = scores.top(edges=20, absolute=False)
named = circuits.Circuit.named(graph=model.graph, names=["a1.h1->logits", "a0.h2", "input->a0.h1<k>"])
results["named"] = named.to_frame().edge.tolist()
results["algebra"] = [len(c) for c in (~circuit, circuit & signed, circuit | signed, circuit - signed)]
results["iou"] = circuits.iou(first=circuit, second=signed)
for ablation in ("corrupted", "mean"):
    found = circuits.faithfulness(
        model=model, pairs=own, circuit=circuit, ablation=ablation, metric=scores.metric, batch_size=4
    )
    results[f"{ablation} ablation"] = [found.clean, found.corrupted, found.patched]
found = circuits.faithfulness(model, own, ~named)
results["knock-out"] = found.value
matrix = circuits.cross_faithfulness(
    model=model,
    tasks={"own": own, "sets": sets},
    circuits={"own": circuit},
    ablation="corrupted",
    metric="prob_diff",
    batch_size=None,
)
results["matrix"] = matrix.loc["own"].tolist()
curve = circuits.size_curve(model=model, pairs=own, scores=scores, shares=[0.3, 1.0])
results["size curve"] = flat(curve.faithfulness)
least = circuits.smallest(model=model, pairs=own, scores=scores, faithfulness=0.85, spacing=0.2, within=0)
results["smallest"] = len(least)
split = circuits.by_position(model=model, pairs=own, circuit=named).sort_values(["edge", "position"])
results["positions"] = [f"{row.edge} {row.position}" for row in split.itertuples()]
results["by position"] = flat(split.score)
looks = circuits.attention(model=model, pair=own[0], head="a1.h1", corrupted=True)
results["attention"] = flat(looks)
results["attention's labels"] = [str(x) for x in (*looks.loc[-1].index, *looks.loc[-1].iloc[0, 1:].idxmax())]
explored = circuits.explore(model=model, pairs=own, scores=scores)
results["types"] = [
    isinstance(model, circuits.Model),
    isinstance(found, circuits.Faithfulness),
    isinstance(explored, circuits.Exploration),
]

pictures.draw_circuit(path="drawn.png", scores=scores, circuit=circuit, edges=3, title="Agreement")
pictures.write_explorer(path="explorer.html", tasks={"own": explored})
results["pictures"] = there(".", "drawn.png drawn.svg explorer.html")

scores.save(path="scores")
circuit.save(path="circuit")
circuits.write_eap_graph(path="written.json", scores=scores, circuit=circuit, prune=True)
results["saved"] = [
    np.array_equal(circuits.Scores.load(path="scores").values, scores.values),
    circuits.Circuit.load(path="circuit") == circuit,
    circuits.read_eap_graph(path="written.json", prune=True)[1] == circuit.prune(),
]
try:
    circuits.read_pairs("missing.csv")
except innerworks.pipeline.errors.InputError as error:
    results["error"] = isinstance(error, ValueError)
with warnings.catch_warnings(record=True, action="always") as caught:
    circuits.faithfulness(in_memory, own, circuit)
results["warning"] = any(issubclass(w.category, innerworks.pipeline.errors.InputWarning) for w in caught)

shown = []
page = run_circuits(
    model="chat-model",
    tasks={"own": own},
    out="mine",
    groups={"own": "syntax"},
    steps=2,
    share=0.3,
    edges=30,
    device="cpu",
    skip_unusable=True,
    chat=True,
    reply=" we think",
    first_token=False,
    scorer="match",
    learning={"steps": 2},
    metric=margin,
    controls={"exact_edges": 0},
    questions={"circuits": {"rest": "~own - a1.h1"}, "smallest": 0.5, "positions": 2, "attention": ["a1.h1"]},
    show=shown.append,
)
results["page"] = page.as_posix()
results["shown"] = len(shown) > 1
results["study"] = there("mine", "pairs scores/own.safetensors evaluation metrics plots/report.html")
results["answers"] = there("mine/answers", "circuits.csv smallest.csv positions.csv attention.csv")

# experiments.md and doctor.md
page = innerworks.report.page.write_page(Path("mine"), ["circuits"], params={"a": 1}, data={"b": "c"})
results["own page"] = page.as_posix()

Path("metric.py").write_text("def first(logits, pairs):\n    return logits[:, 2]\n")
ended, printed = command(
    "circuits language-model book.xlsx --out theirs --sheet v2 --column book:correct=verb --skip-unusable "
    "--steps 2 --edges 30 --device cpu --metric metric.py:first --knock-out --explorer"
)
results["command"] = [ended, "report.html" in printed]
results["its files"] = there("theirs", "scores/book.safetensors answers/circuits.csv plots/explorer.html")

results["init"] = command("init project --profile smoke")[0]
with chdir("project"):
    results["profiles"] = [
        command(f"profile {name}")[0] for name in ("paper", "extended", "default", "smoke")
    ]
    results["export of nothing"] = command("export first --study circuits --force")[0]
    # A project with nothing left to run.
    Path("dvc.yaml").write_text("stages: {}\n")
    shutil.copytree("../metrics", "metrics", dirs_exist_ok=True)
    shutil.copy("../params.yaml", ".")
    ended, printed = started(lambda: runpy.run_module("innerworks.project.reproduce", run_name="__main__"))
    results["reproduce"] = [ended, "report.html" in printed]

# These take long or need a run, so only their words are tried.
# With --help, an unknown flag is still refused.
inspect.signature(innerworks.doctor.run_doctor).bind(Path("doctor.json"), device="cpu")
results["command lines"] = [
    command(f"{line} --help")[0]
    for line in (
        "doctor --device cpu --out doctor.json",
        "export first --study compgen --force",
        "compare HEAD workspace --out comparison",
        "report workspace",
        "circuits language-model own.csv --out other --group own=syntax --column own:correct=verb "
        "--tokenizer language-model --verbatim --verbatim-task own --sheet v2 --encoding cp932 "
        "--skip-unusable --chat --reply So --first-token --no-first-token --steps 2 --share 0.3 --edges 30 "
        "--device cpu --scorer match --learning-steps 2 --metric kl --control sizes --control exact_edges=6 "
        "--circuit own --knock-out --smallest 0.85 --positions 2 --attention a1.h1 --explorer",
        "circuits --no-such-flag",
    )
]

# compgen-data.md and compgen-corpora.md
sizes = dict.fromkeys(("train", "validation", "test", "mask", "mask_validation", "gen", "scrub"), 12)
corpus = compgen.generate_corpus(
    seed=1,
    lexicon_size=40,
    hints=0,
    scrub_test=6,
    stable_splits=False,
    scrub_per_pattern=True,
    patterns=["pp_iobj", "pp_subj", "rc_subj"],
    **sizes,
)
corpus.save(folder="corpus")
example = compgen.Corpus.load(folder="corpus")["rc_subj.gen"][0]
results["splits"] = sorted(f"{name} {len(corpus[name])}" for name in corpus.splits)
results["example"] = [isinstance(example, compgen.Example), bool(example.source), bool(example.construction)]
results["targets"] = [*example.targets, *example.wrong]
results["split table"] = list(split_table(corpus))

corpus = compgen.Corpus.load("data/compgen/corpus")
example = corpus["pp_iobj.gen"][0]
results["stored example"] = [" ".join(example.source), example.construction, str(example.pp_depth)]
results["wrong rule"] = [" ".join(compgen.pairs(examples=[example], task="sp", wrong=True)[0][1])]
kinds = ("constituency", "dependency", "role")
results["concepts"] = [*compgen.concepts_of(pattern="pp_iobj", kinds=kinds), *compgen.concepts_of("rc_subj")]
results["label names"] = [name for kind in kinds for name in compgen.label_names(concept=f"{kind}.all")]
for scheme in ("authors", "nested"):
    results[f"{scheme} labels"] = [
        " ".join(
            map(
                str,
                np.flatnonzero(compgen.label_matrix(example=e, concept="constituency.all", scheme=scheme)),
            )
        )
        for e in corpus["scrub"]
    ]
results["describe"] = list(describe([e.source for e in corpus["train"]]).values())
results["same meaning"] = compgen.same_meaning(
    predicted=["a", "1", "AND", "b", "2"], expected=["b", "2", "AND", "a", "1"]
)

Path("own").mkdir()
Path("own/a.tsv").write_text("".join(f"{n}\tA cat{n} ran .\tcat{n} ( x _ 1 )\n" for n in range(30)))
foreign = compgen.read_corpus(
    folder="own",
    seed=0,
    train_from="dev",
    carve_gen=False,
    files={"dev": "a.tsv"},
    columns=["skip", "source", "sp"],
)
results["own corpus"] = [len(foreign[name]) for name in ("train", "validation", "test")]
results["notes"] = len(foreign.notes) > 0

# compgen.md
model = compgen.Transformer.load(path="models/compgen/base/mt-0/at-1.0.safetensors")
theta = compgen.load_mask(path="models/compgen/masks/mt-0/pp_iobj.subnetwork.at-1.0.safetensors")
sentence = " ".join(corpus["train"][0].source)
results["translation"] = [
    " ".join(compgen.translate(model=m, sources=[sentence], limit=3)[0])
    for m in (model, compgen.subnetwork(model=model, theta=theta))
]
generalisation = compgen.pairs(corpus["pp_iobj.gen"], "mt")
results["exact match"] = compgen.exact_match(model=model, pairs=generalisation).tolist()

network = compgen.Network(model=model, theta=theta)
sources = [example.source for example in corpus["scrub"]]
words = compgen.Words(model=model, sources=sources)
definite = torch.tensor([[float(word.lower() == "the")] for source in sources for word in source])
scrubber = compgen.fit_scrubber(network=network, words=words, labels=definite, svd_tol=1e-4)
batches = compgen.Sentences(model=model, pairs=generalisation).by_length(size=64)
results["eraser"] = flat(scrubber.erasers[0](torch.ones(8)))
results["scrubbed"] = compgen.scrubbed_matches(
    network=network, batches=batches, erasers=scrubber.erasers
).tolist()
control = compgen.random_scrubber(network=network, words=words, like=scrubber, whitened=False, seed=1)
areas = compgen.probe(network=network, words=words, labels=definite, erasers=control.erasers)
results["controls"] = [len(control.erasers), len(areas)]

training = compgen.pairs(corpus["train"][:8], "sp")
shape = compgen.Architecture(
    layers=1, heads=2, width=8, feed_forward=8, embedding_std=0.5, embedding_init="xavier", source_marks=True
)
schedule = compgen.Schedule(
    epochs=1,
    batch_size=4,
    learning_rate=0.3,
    warmup_epochs=0.1,
    decay_share=0.5,
    beta2=0.98,
    weight_decay=0.01,
    clip=1.0,
    dropout=0.0,
    precision="float32",
    embedding_boost=1.0,
)
new = compgen.new_model(pairs=training, shape=shape, seed=1)
losses = compgen.train(model=new, pairs=training, schedule=schedule, seed=1, checkpoint="kept", compile=False)
results["trained"] = [isinstance(new, compgen.Transformer), bool(np.isfinite(losses).all())]
gates = compgen.train_mask(
    model=new,
    pairs=training,
    schedule=schedule,
    penalty=0.1,
    initial_theta=0.1,
    seed=1,
    checkpoint="kept",
    compile=False,
)
compgen.save_mask(path="mask", theta=gates)
results["mask"] = shapes(compgen.load_mask("mask"))

params = load_params(path="by-hand.yaml").compgen
compgen.prepare_corpus(params=params, root="my-run")
for task in params.tasks:
    for seed in params.seeds:
        cell = compgen.Cell(task=task, seed=seed, root="my-run")
        for step in (
            compgen.train_base_model,
            compgen.find_subnetworks,
            compgen.score_and_scrub,
            compgen.sweep_budget,
        ):
            step(params=params, cell=cell, device="cpu", checkpoint="kept")
results["summary"] = has(compgen.summarise(params=params, root="my-run")["sp"], "base pp_subj_sub")
results["steps"] = there(
    "my-run", "data/compgen/results/sp-1/predictions.csv models metrics/compgen/sweep.csv"
)

claims = compgen.judge_claims(
    accuracy=read_table("metrics/compgen/accuracy.csv"), scrubbing=read_table("metrics/compgen/scrubbing.csv")
)
results["claims"] = has(
    claims, "claim text task pattern verdict measure published ours deviation low high seeds control reason"
)

# compgen-modules.md
model = AutoModelForCausalLM.from_pretrained("language-model")
batch = tokenizer([pair.clean for pair in own], return_tensors="pt")
theta = compgen.fit_mask(
    model=model,
    sites="model.layers.1.mlp",
    loss=lambda model, rows: model(input_ids=torch.stack(rows), labels=torch.stack(rows)).loss,
    examples=list(batch.input_ids),
    schedule=schedule,
    penalty=0.01,
    initial_theta=0.1,
    seed=1,
    checkpoint="kept",
)
results["module mask"] = shapes(theta)
closed = compgen.apply_mask(model=model, theta={name: -torch.ones_like(t) for name, t in theta.items()})
results["masked"] = [bool(m.model.layers[1].mlp.up_proj.weight.any()) for m in (model, closed)]

sites = compgen.Sites(
    model=model,
    sites=["model.embed_tokens", "model.layers.*"],
    run=lambda model, batch: model(input_ids=batch.input_ids),
    batches=[batch],
    positions=lambda batch: batch.attention_mask,
    axis=-1,
)
article = (batch.input_ids == tokenizer.convert_tokens_to_ids("the")).flatten().float()
scrubber = sites.fit(labels=article, svd_tol=1e-4)
results["sites"] = list(sites.names)
results["rank"] = scrubber.residues()["model.embed_tokens"]["rank"]
results["site controls"] = [
    len(sites.random(scrubber, whitened=True, seed=0).erasers),
    len(sites.probe(labels=article, erasers=scrubber.erasers)),
]
for name, erasers in {
    "nothing": {},
    "a function": {"model.layers.0": lambda x: 2 * x},
    "the article": scrubber,
}.items():
    with compgen.erasing(model=model, erasers=erasers), torch.no_grad():
        logits = model(input_ids=batch.input_ids).logits
    # An eraser that is fitted on so few tokens magnifies rounding.
    results[f"erasing {name}"] = list(logits.shape) if erasers is scrubber else flat(logits[0, -1, :8])
