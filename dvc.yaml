stages:
  resolve_model:
    desc: Pin the model and check that it can be used
    cmd: python -m stages.resolve_model
    deps:
    - stages/__init__.py
    - stages/resolve_model.py
    - stages/circuit_files.py
    - lib/innerworks/__init__.py
    - lib/innerworks/pipeline
    - lib/innerworks/circuits/__init__.py
    - lib/innerworks/circuits/pairs.py
    - lib/innerworks/circuits/graph.py
    - lib/innerworks/circuits/source.py
    - lib/innerworks/circuits/engine
    - lib/innerworks/circuits/tasks/__init__.py
    - lib/innerworks/circuits/tasks/pairset.py
    params:
    - model
    - models
    - circuits.dtype
    outs:
    - models/language_model.json:
        persist: true  # so that a refused model leaves the earlier record in place

  read_pairs:
    foreach: ${circuits.own_tasks}
    do:
      desc: Read and halve a pair file
      cmd: python -m stages.read_pairs ${key}
      deps:
      - stages/__init__.py
      - stages/read_pairs.py
      - stages/circuit_files.py
      - lib/innerworks/__init__.py
      - lib/innerworks/pipeline
      - lib/innerworks/circuits/__init__.py
      - lib/innerworks/circuits/pairs.py
      - lib/innerworks/circuits/graph.py
      - lib/innerworks/circuits/source.py
      - lib/innerworks/circuits/engine
      - lib/innerworks/circuits/tasks/__init__.py
      - lib/innerworks/circuits/tasks/pairset.py
      - lib/innerworks/circuits/pairfiles
      - models/language_model.json
      - ${item.file}
      params:
      - circuits.own_tasks.${key}
      - circuits.seed
      outs:
      - data/circuits/pairs/own/${key}.json

  make_pairs:
    desc: Draw the built-in tasks for this tokenizer
    cmd: python -m stages.make_pairs
    deps:
    - stages/__init__.py
    - stages/make_pairs.py
    - stages/circuit_files.py
    - lib/innerworks/__init__.py
    - lib/innerworks/pipeline
    - lib/innerworks/circuits/__init__.py
    - lib/innerworks/circuits/pairs.py
    - lib/innerworks/circuits/graph.py
    - lib/innerworks/circuits/source.py
    - lib/innerworks/circuits/engine
    - lib/innerworks/circuits/tasks
    - models/language_model.json
    params:
    - circuits.tasks
    - circuits.pairs
    - circuits.seed
    outs:
    - data/circuits/pairs/built_in

  attribute:
    foreach: ${circuits.tasks}
    do:
      desc: Score every edge with EAP-IG
      cmd: python -m stages.attribute ${item}
      deps:
      - stages/__init__.py
      - stages/attribute.py
      - stages/circuit_files.py
      - lib/innerworks/__init__.py
      - lib/innerworks/pipeline
      - lib/innerworks/circuits/__init__.py
      - lib/innerworks/circuits/pairs.py
      - lib/innerworks/circuits/graph.py
      - lib/innerworks/circuits/scores.py
      - lib/innerworks/circuits/source.py
      - lib/innerworks/circuits/engine
      - lib/innerworks/circuits/tasks/__init__.py
      - lib/innerworks/circuits/tasks/pairset.py
      - lib/innerworks/circuits/measurements.py
      - models/language_model.json
      - data/circuits/pairs/built_in/${item}.json
      params:
      - circuits.steps
      outs:
      - data/circuits/scores/${item}.safetensors

  attribute_own:
    foreach: ${circuits.own_tasks}
    do:
      desc: Score every edge with EAP-IG
      cmd: python -m stages.attribute ${key}
      deps:
      - stages/__init__.py
      - stages/attribute.py
      - stages/circuit_files.py
      - lib/innerworks/__init__.py
      - lib/innerworks/pipeline
      - lib/innerworks/circuits/__init__.py
      - lib/innerworks/circuits/pairs.py
      - lib/innerworks/circuits/graph.py
      - lib/innerworks/circuits/scores.py
      - lib/innerworks/circuits/source.py
      - lib/innerworks/circuits/engine
      - lib/innerworks/circuits/tasks/__init__.py
      - lib/innerworks/circuits/tasks/pairset.py
      - lib/innerworks/circuits/measurements.py
      - models/language_model.json
      - data/circuits/pairs/own/${key}.json
      params:
      - circuits.steps
      outs:
      - data/circuits/scores/${key}.safetensors

  verify_scores:
    desc: Recompute a few scores through TransformerLens hooks
    cmd: python -m stages.verify_scores
    deps:
    - stages/__init__.py
    - stages/verify_scores.py
    - stages/circuit_files.py
    - lib/innerworks/__init__.py
    - lib/innerworks/pipeline
    - lib/innerworks/circuits/__init__.py
    - lib/innerworks/circuits/pairs.py
    - lib/innerworks/circuits/graph.py
    - lib/innerworks/circuits/scores.py
    - lib/innerworks/circuits/source.py
    - lib/innerworks/circuits/engine
    - lib/innerworks/circuits/tasks/__init__.py
    - lib/innerworks/circuits/tasks/pairset.py
    - lib/innerworks/circuits/verification.py
    - models/language_model.json
    - data/circuits/pairs
    params:
    - circuits.tasks
    - circuits.steps
    - circuits.verify_pairs
    outs:
    - data/circuits/verification.json

  evaluate_circuits:
    desc: Patch every circuit on every task
    cmd: python -m stages.evaluate_circuits
    deps:
    - stages/__init__.py
    - stages/evaluate_circuits.py
    - stages/circuit_files.py
    - lib/innerworks/__init__.py
    - lib/innerworks/pipeline
    - lib/innerworks/circuits/__init__.py
    - lib/innerworks/circuits/pairs.py
    - lib/innerworks/circuits/graph.py
    - lib/innerworks/circuits/scores.py
    - lib/innerworks/circuits/source.py
    - lib/innerworks/circuits/engine
    - lib/innerworks/circuits/tasks/__init__.py
    - lib/innerworks/circuits/tasks/pairset.py
    - lib/innerworks/circuits/controls.py
    - lib/innerworks/circuits/experiments.py
    - lib/innerworks/circuits/measurements.py
    - models/language_model.json
    - data/circuits/pairs
    - data/circuits/scores
    params:
    - circuits.tasks
    - circuits.own_tasks
    - circuits.seed
    - circuits.share
    - circuits.controls.random_circuits
    - circuits.controls.core
    outs:
    - data/circuits/evaluation

  circuits_control:
    foreach: [sizes, second_scorer, mean_ablation, exact_edges]
    do:
      desc: One costly control, if it is switched on
      cmd: python -m stages.evaluate_circuits ${item}
      deps:
      - stages/__init__.py
      - stages/evaluate_circuits.py
      - stages/circuit_files.py
      - lib/innerworks/__init__.py
      - lib/innerworks/pipeline
      - lib/innerworks/circuits/__init__.py
      - lib/innerworks/circuits/pairs.py
      - lib/innerworks/circuits/graph.py
      - lib/innerworks/circuits/scores.py
      - lib/innerworks/circuits/source.py
      - lib/innerworks/circuits/engine
      - lib/innerworks/circuits/tasks/__init__.py
      - lib/innerworks/circuits/tasks/pairset.py
      - lib/innerworks/circuits/controls.py
      - lib/innerworks/circuits/experiments.py
      - lib/innerworks/circuits/measurements.py
      - models/language_model.json
      - data/circuits/pairs
      - data/circuits/scores
      params:
      - circuits.tasks
      - circuits.own_tasks
      - circuits.seed
      - circuits.share
      - circuits.controls.${item}
      outs:
      - data/circuits/controls/${item}

  circuits_statistics:
    desc: Tables, tests and intervals
    cmd: python -m stages.circuits_statistics
    deps:
    - stages/__init__.py
    - stages/circuits_statistics.py
    - stages/circuit_files.py
    - lib/innerworks/__init__.py
    - lib/innerworks/pipeline
    - lib/innerworks/circuits/__init__.py
    - lib/innerworks/circuits/pairs.py
    - lib/innerworks/circuits/graph.py
    - lib/innerworks/circuits/scores.py
    - lib/innerworks/circuits/controls.py
    - lib/innerworks/circuits/measurements.py
    - lib/innerworks/circuits/tasks
    - lib/innerworks/circuits/analysis
    - models/language_model.json
    - data/circuits/pairs
    - data/circuits/scores
    - data/circuits/evaluation
    - data/circuits/controls
    - data/circuits/verification.json
    params:
    - circuits.tasks
    - circuits.own_tasks
    - circuits.seed
    - circuits.share
    - circuits.controls.core
    - circuits.statistics
    outs:
    - metrics/circuits:
        cache: false
    metrics:
    - metrics/circuits.json:
        cache: false

  circuits_report:
    desc: Figures
    cmd: python -m stages.circuits_report
    deps:
    - stages/__init__.py
    - stages/circuits_report.py
    - lib/innerworks/__init__.py
    - lib/innerworks/pipeline
    - lib/innerworks/report/__init__.py
    - lib/innerworks/report/contents.py
    - lib/innerworks/report/style.py
    - lib/innerworks/report/circuits
    - metrics/circuits
    outs:
    - plots/circuits:
        cache: false

  compgen_corpus:
    desc: Generate the corpus, or read one from disk
    cmd: python -m stages.compgen_corpus
    deps:
    - ${compgen.corpus.source}
    - stages/compgen_corpus.py
    - stages/__init__.py
    - lib/innerworks/__init__.py
    - lib/innerworks/compgen/__init__.py
    - lib/innerworks/compgen/corpus.py
    - lib/innerworks/compgen/data
    - lib/innerworks/compgen/design.py
    - lib/innerworks/pipeline
    params:
    - compgen.corpus
    outs:
    - data/compgen/corpus

  compgen_train:
    desc: Train a base model
    matrix:
      task: ${compgen.tasks}
      seed: ${compgen.seeds}
    cmd: python -m stages.compgen_train ${item.task} ${item.seed}
    deps:
    - data/compgen/corpus
    - stages/compgen_train.py
    - stages/__init__.py
    - lib/innerworks/__init__.py
    - lib/innerworks/compgen/__init__.py
    - lib/innerworks/compgen/batches.py
    - lib/innerworks/compgen/corpus.py
    - lib/innerworks/compgen/design.py
    - lib/innerworks/compgen/model.py
    - lib/innerworks/compgen/noise.py
    - lib/innerworks/compgen/optimise.py
    - lib/innerworks/compgen/training.py
    - lib/innerworks/compgen/vocabulary.py
    - lib/innerworks/pipeline
    params:
    - compgen.architecture
    - compgen.train
    - compgen.dynamics
    outs:
    - models/compgen/base/${item.task}-${item.seed}

  compgen_mask:
    desc: Find its subnetworks, and train the control masks
    matrix:
      task: ${compgen.tasks}
      seed: ${compgen.seeds}
    cmd: python -m stages.compgen_mask ${item.task} ${item.seed}
    deps:
    - data/compgen/corpus
    - models/compgen/base/${item.task}-${item.seed}
    - stages/compgen_mask.py
    - stages/__init__.py
    - lib/innerworks/__init__.py
    - lib/innerworks/compgen/__init__.py
    - lib/innerworks/compgen/batches.py
    - lib/innerworks/compgen/corpus.py
    - lib/innerworks/compgen/design.py
    - lib/innerworks/compgen/masks.py
    - lib/innerworks/compgen/model.py
    - lib/innerworks/compgen/noise.py
    - lib/innerworks/compgen/optimise.py
    - lib/innerworks/compgen/vocabulary.py
    - lib/innerworks/pipeline
    params:
    - compgen.masks
    - compgen.dynamics
    - compgen.controls.masks
    outs:
    - models/compgen/masks/${item.task}-${item.seed}

  compgen_evaluate:
    desc: Score and scrub the base model and its subnetworks
    matrix:
      task: ${compgen.tasks}
      seed: ${compgen.seeds}
    cmd: python -m stages.compgen_evaluate ${item.task} ${item.seed}
    deps:
    - data/compgen/corpus
    - models/compgen/base/${item.task}-${item.seed}
    - models/compgen/masks/${item.task}-${item.seed}
    - stages/compgen_evaluate.py
    - stages/__init__.py
    - lib/innerworks/__init__.py
    - lib/innerworks/compgen/__init__.py
    - lib/innerworks/compgen/accuracy.py
    - lib/innerworks/compgen/batches.py
    - lib/innerworks/compgen/causal.py
    - lib/innerworks/compgen/corpus.py
    - lib/innerworks/compgen/data/__init__.py
    - lib/innerworks/compgen/data/analysis.py
    - lib/innerworks/compgen/data/labels.py
    - lib/innerworks/compgen/data/lexicon.py
    - lib/innerworks/compgen/data/words.py
    - lib/innerworks/compgen/design.py
    - lib/innerworks/compgen/erasure.py
    - lib/innerworks/compgen/evaluation.py
    - lib/innerworks/compgen/masks.py
    - lib/innerworks/compgen/matching.py
    - lib/innerworks/compgen/model.py
    - lib/innerworks/compgen/noise.py
    - lib/innerworks/compgen/optimise.py
    - lib/innerworks/compgen/scrubbing.py
    - lib/innerworks/compgen/vocabulary.py
    - lib/innerworks/pipeline
    params:
    - compgen.scrub
    - compgen.dynamics
    - compgen.controls
    - compgen.train.dropout
    outs:
    - data/compgen/results/${item.task}-${item.seed}

  compgen_tables:
    desc: Gather every task and seed into tidy tables
    cmd: python -m stages.compgen_tables
    deps:
    - data/compgen/corpus
    - models/compgen/base
    - data/compgen/results
    - stages/compgen_tables.py
    - stages/__init__.py
    - lib/innerworks/__init__.py
    - lib/innerworks/compgen/__init__.py
    - lib/innerworks/compgen/corpus.py
    - lib/innerworks/compgen/design.py
    - lib/innerworks/compgen/tables.py
    - lib/innerworks/pipeline
    params:
    - compgen.tasks
    - compgen.seeds
    - compgen.train.epochs
    outs:
    - metrics/compgen/accuracy.csv:
        cache: false
    - metrics/compgen/breakdown.csv:
        cache: false
    - metrics/compgen/weights.csv:
        cache: false
    - metrics/compgen/scrubbing.csv:
        cache: false
    - metrics/compgen/sites.csv:
        cache: false
    - metrics/compgen/loss.csv:
        cache: false
    - metrics/compgen/corpus.csv:
        cache: false
    - metrics/compgen/unknown_words.csv:
        cache: false
    - metrics/compgen/environment.json:
        cache: false
    metrics:
    - metrics/compgen.json:
        cache: false

  compgen_report:
    desc: Draw Table 2, Figures 4 to 9 and the controls
    cmd: python -m stages.compgen_report
    deps:
    - metrics/compgen/accuracy.csv
    - metrics/compgen/breakdown.csv
    - metrics/compgen/weights.csv
    - metrics/compgen/scrubbing.csv
    - metrics/compgen/sites.csv
    - metrics/compgen/loss.csv
    - metrics/compgen/corpus.csv
    - metrics/compgen/unknown_words.csv
    - stages/compgen_report.py
    - stages/__init__.py
    - lib/innerworks/__init__.py
    - lib/innerworks/pipeline
    - lib/innerworks/report/__init__.py
    - lib/innerworks/report/compgen
    - lib/innerworks/report/contents.py
    - lib/innerworks/report/style.py
    outs:
    - plots/compgen:
        cache: false

  report:
    desc: Put both studies on one HTML page
    cmd: python -m stages.report
    deps:
    - metrics/circuits
    - metrics/compgen
    - plots/circuits
    - plots/compgen
    - stages/report.py
    - stages/__init__.py
    - lib/innerworks/__init__.py
    - lib/innerworks/pipeline
    - lib/innerworks/project/__init__.py
    - lib/innerworks/project/repository.py
    - lib/innerworks/report/__init__.py
    - lib/innerworks/report/contents.py
    - lib/innerworks/report/page
    - lib/innerworks/report/provenance.py
    params:
    - model
    - models
    - circuits
    - compgen
    outs:
    - plots/report.html:
        cache: false

plots:
- Cross-task faithfulness:
    template: stages/heat_map.vega.json
    x: task
    y:
      metrics/circuits/faithfulness.csv: normalised
    title: Cross-task faithfulness
- Circuit overlap:
    template: stages/heat_map.vega.json
    x: task
    y:
      metrics/circuits/iou.csv: iou
    title: Circuit overlap (IoU)
- plots/circuits/competence.png
- plots/circuits/dendrogram.png
- plots/circuits/tests.png
- plots/circuits/baselines.png
- plots/compgen/scrubbing_pp_iobj.png
- plots/compgen/scrubbing_pp_subj.png
- plots/compgen/dynamics_pp_iobj.png
- plots/compgen/dynamics_pp_subj.png
- plots/compgen/mask_controls.png
