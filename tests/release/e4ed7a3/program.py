"""A user's program against release e4ed7a3: every name that its docs showed. Never edit it to make it pass.

It runs in a copy of `run/`, and leaves in `results` what `expected.json` holds from that release.
"""

from pathlib import Path
from typing import get_args

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import innerworks.compgen.data.foreign
import innerworks.pipeline.errors
import innerworks.report.page
from innerworks import circuits
from innerworks.circuits.engine.architecture import FAMILIES, Layer, _llama
from innerworks.circuits.tasks.generate import TASKS
from innerworks.circuits.tasks.task import Item
from innerworks.compgen import matching
from innerworks.compgen.batches import Sentences
from innerworks.compgen.corpus import Corpus
from innerworks.compgen.data import statistics
from innerworks.compgen.data.generate import generate_corpus
from innerworks.compgen.data.labels import KINDS, concepts, label_matrix, label_names, token_labels
from innerworks.compgen.design import pairs
from innerworks.compgen.evaluation import translate
from innerworks.compgen.masks import load_mask, subnetwork
from innerworks.compgen.model import Transformer
from innerworks.compgen.scrubbing import Subject, Words, fit_scrubber, scrubbed_matches
from innerworks.pipeline.files import read_table
from innerworks.pipeline.params.circuits import TaskName
from innerworks.pipeline.resume import Checkpoint
from innerworks.report import contents
from innerworks.standalone import run_circuits

results = {}

# python.md and pair-files.md
model = circuits.load_model("language-model", device="cpu", dtype="float32", revision=None)
in_memory = circuits.load_model(
    AutoModelForCausalLM.from_pretrained("language-model"),
    tokenizer=AutoTokenizer.from_pretrained("language-model"),
)
own = circuits.read_pairs(
    "own.csv", columns={"correct": "correct"}, tokenizer=None, verbatim=False, sheet=None, encoding="cp1252"
)
sets = [circuits.Pair(clean="Maria said", corrupted="John said", correct=["she", "we"], incorrect="he")]
scores = circuits.attribute(model, own, steps=3, method="eap-ig", folds=2, batch_size=3)
circuit = scores.top(0.3)
results["eap-ig"] = scores.values.tolist()
results["eap"] = circuits.attribute(
    in_memory, own, method="eap", checkpoint=Checkpoint("kept")
).values.tolist()
results["sets of answers"] = circuits.attribute(model, sets).values.tolist()
results["edges"] = scores.to_frame().edge.tolist()
results["circuit"] = circuit.to_frame().edge.tolist()
results["pruned"] = np.flatnonzero(circuit.prune().mask).tolist()
results["iou"] = circuits.iou(first=circuit, second=scores.top(share=0.2, absolute=False))
for ablation in ("corrupted", "mean"):
    found = circuits.faithfulness(model, own, circuit, ablation=ablation, batch_size=4)
    results[f"{ablation} ablation"] = [found.value, found.clean, found.corrupted, found.patched]
matrix = circuits.cross_faithfulness(
    model, tasks={"own": own, "sets": sets}, circuits={"own": circuit}, ablation="corrupted", batch_size=None
)
results["matrix"] = matrix.loc["own"].tolist()
results["types"] = [
    isinstance(model, circuits.Model),
    isinstance(found, circuits.Faithfulness),
    isinstance(model.layers[0], Layer),
    FAMILIES["llama"] is _llama,
]

scores.save("scores")
circuit.save("circuit")
circuits.write_eap_graph("graph.json", scores, circuit, prune=True)
results["saved"] = [
    np.array_equal(circuits.Scores.load("scores").values, scores.values),
    circuits.Circuit.load("circuit") == circuit,
    circuits.read_eap_graph("graph.json", prune=True)[1] == circuit.prune(),
]
try:
    circuits.read_pairs("missing.csv")
except innerworks.pipeline.errors.InputError as error:
    results["error"] = isinstance(error, ValueError)

page = run_circuits(
    "language-model", {"own": own}, "mine", groups={"own": "syntax"}, steps=2, share=0.3, device="cpu"
)
results["page"] = page.as_posix()
results["own scores"] = circuits.Scores.load("mine/scores/own.safetensors").values.tolist()
results["own faithfulness"] = read_table("mine/metrics/circuits/faithfulness.csv").faithfulness.tolist()

# experiments.md and circuits.md
table = contents.Item("table", "Mine", "A table.", "metrics/circuits/iou.csv")
contents.write_contents("mine/plots/circuits", [table])
page = innerworks.report.page.write_page(Path("mine"), ["circuits"], params={"a": 1}, data={"b": "c"})
results["own page"] = "A table." in page.read_text(encoding="utf-8")
results["tasks"] = [name for name in get_args(TaskName) if name in TASKS][:10]
results["item"] = Item("A prompt", " an answer").answer

# compgen-data.md
sizes = dict.fromkeys(("train", "validation", "test", "mask", "mask_validation", "gen", "scrub"), 12)
corpus = generate_corpus(seed=1, lexicon_size=40, hints=2, scrub_test=6, **sizes)
corpus.save("corpus")
example = Corpus.load("corpus")["pp_iobj.gen"][0]
results["splits"] = [f"{name} {len(corpus[name])}" for name in corpus.splits]
results["example"] = [bool(x) for x in (example.source, example.construction, example.pp_depth)]
results["targets"] = [*example.targets, *example.wrong]
results["split table"] = list(statistics.split_table(corpus))

corpus = Corpus.load("data/compgen/corpus")
results["concepts"] = [*KINDS[:2], *concepts("pp_iobj")[:8], *label_names("dependency.all")]
results["labels"] = label_matrix(corpus["scrub"][0], "constituency.all").ravel().tolist()
results["token labels"] = callable(token_labels)
results["describe"] = list(statistics.describe([e.source for e in corpus["train"]]).values())
results["same meaning"] = matching.same_meaning(["a", "1", "AND", "b", "2"], ["b", "2", "AND", "a", "1"])

Path("own").mkdir()
Path("own/dev.tsv").write_text("".join(f"A cat{n} ran .\tcat{n} ( x _ 1 )\n" for n in range(30)))
foreign = innerworks.compgen.data.foreign.read_corpus("own", seed=0, train_from="dev", carve_gen=False)
results["own corpus"] = [" ".join(e.source) for e in foreign["test"]]
results["notes"] = len(foreign.notes) > 0

# compgen.md
model = Transformer.load(Path("models/compgen/base/mt-0/at-1.0.safetensors"))
theta = load_mask(Path("models/compgen/masks/mt-0/pp_iobj.subnetwork.at-1.0.safetensors"))
sentence = list(corpus["train"][0].source)
results["translation"] = [translate(m, [sentence])[0][0] for m in (model, subnetwork(model, theta))]

subject = Subject(model, theta)
sources = [example.source for example in corpus["scrub"]]
definite = torch.tensor([[float(word.lower() == "the")] for source in sources for word in source])
scrubber = fit_scrubber(subject, Words(model, sources), definite)
batches = Sentences(model, pairs(corpus["pp_iobj.gen"], "mt")).by_length(64)
results["eraser"] = scrubber.erasers[0](torch.ones(8)).tolist()
results["scrubbed"] = scrubbed_matches(subject=subject, batches=batches, erasers=scrubber.erasers).tolist()
