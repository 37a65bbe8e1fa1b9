# A stage depends on its script, on the whole folders that hold the code it imports, and on the data it reads.
stages:
  link_local_files:
    desc: Link to local weights and word problems, so that DVC can watch them
    cmd: python -m stages.link_local_files
    deps:
    - stages/link_local_files.py
    - lib/innerworks/core
    - lib/innerworks/pipeline
    - lib/innerworks/circuits
    params: [model, models, circuits.tasks, circuits.pairs]
    outs:
    # The links lie beside this file. They must never be outputs, or in git: see pipeline/local_files.py.
    - data/circuits/links/targets.json: {cache: false}

  resolve_model:
    desc: Pin the model and check that it can be used
    cmd: python -m stages.resolve_model
    deps:
    - stages/resolve_model.py
    - lib/innerworks/core
    - lib/innerworks/pipeline
    - lib/innerworks/circuits
    - data/circuits/links/targets.json
    - data/circuits/links/weights
    params: [model, models, circuits]
    outs:
    - models/language_model.json:
        persist: true  # so that a refused model leaves the earlier record in place

  read_pairs:
    foreach: ${circuits.own_tasks}
    do:
      desc: Read and halve a pair file
      cmd: python -m stages.read_pairs ${key}
      deps:
      - stages/read_pairs.py
      - lib/innerworks/core
      - lib/innerworks/pipeline
      - lib/innerworks/circuits
      - models/language_model.json
      - data/circuits/plan/reading.json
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
    - stages/make_pairs.py
    - lib/innerworks/core
    - lib/innerworks/pipeline
    - lib/innerworks/circuits
    - models/language_model.json
    - data/circuits/links/targets.json
    - data/circuits/links/word_problems
    params: [circuits.tasks, circuits.pairs, circuits.seed]
    outs: [data/circuits/pairs/built_in]

  circuits_plan:
    desc: Write down the settings that params.yaml may leave out
    cmd: python -m stages.circuits_plan
    deps:
    - stages/circuits_plan.py
    - lib/innerworks/core
    - lib/innerworks/pipeline
    - lib/innerworks/circuits
    params: [circuits]
    outs: [data/circuits/plan]

  reword_pairs:
    desc: Draw the second wordings, if their control is switched on
    cmd: python -m stages.reword_pairs
    deps:
    - stages/reword_pairs.py
    - lib/innerworks/core
    - lib/innerworks/pipeline
    - lib/innerworks/circuits
    - models/language_model.json
    - data/circuits/plan/reworded.json
    params: [circuits.tasks, circuits.pairs, circuits.seed]
    outs: [data/circuits/reworded]

  attribute:
    foreach: ${circuits.tasks}
    do:
      desc: Score every edge
      cmd: python -m stages.attribute ${item}
      deps:
      - stages/attribute.py
      - lib/innerworks/core
      - lib/innerworks/pipeline
      - lib/innerworks/circuits
      - models/language_model.json
      - data/circuits/pairs/built_in/${item}.json
      - data/circuits/plan/scoring.json
      params: [circuits.steps]
      outs:
      - data/circuits/scores/${item}.safetensors
      - data/circuits/environments/${item}.json

  attribute_own:
    foreach: ${circuits.own_tasks}
    do:
      desc: Score every edge
      cmd: python -m stages.attribute ${key}
      deps:
      - stages/attribute.py
      - lib/innerworks/core
      - lib/innerworks/pipeline
      - lib/innerworks/circuits
      - models/language_model.json
      - data/circuits/pairs/own/${key}.json
      - data/circuits/plan/scoring.json
      params: [circuits.steps]
      outs:
      - data/circuits/scores/${key}.safetensors
      - data/circuits/environments/${key}.json

  verify_scores:
    desc: Recompute a few scores through TransformerLens hooks
    cmd: python -m stages.verify_scores
    deps:
    - stages/verify_scores.py
    - lib/innerworks/core
    - lib/innerworks/pipeline
    - lib/innerworks/circuits
    - models/language_model.json
    - data/circuits/pairs
    - data/circuits/plan/reading.json
    params: [circuits.tasks, circuits.steps, circuits.verify_pairs]
    outs: [data/circuits/verification.json]

  evaluate_circuits:
    desc: Patch every circuit on every task
    cmd: python -m stages.evaluate_circuits
    deps:
    - stages/evaluate_circuits.py
    - lib/innerworks/core
    - lib/innerworks/pipeline
    - lib/innerworks/circuits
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
    outs: [data/circuits/evaluation]

  circuits_control:
    foreach:
    - sizes
    - second_scorer
    - mean_ablation
    - exact_edges
    - necessity
    - reworded
    - learned
    - equal_faithfulness
    - shares
    - whole_answers
    - knock_out
    - lesions
    do:
      desc: One costly control, if it is switched on
      cmd: python -m stages.evaluate_circuits ${item}
      deps:
      - stages/evaluate_circuits.py
      - lib/innerworks/core
      - lib/innerworks/pipeline
      - lib/innerworks/circuits
      - models/language_model.json
      - data/circuits/pairs
      - data/circuits/plan/${item}.json
      - data/circuits/reworded
      - data/circuits/scores
      params: [circuits.tasks, circuits.own_tasks, circuits.seed, circuits.share]
      outs:
      - data/circuits/controls/${item}

  circuits_questions:
    desc: Answer your own questions about the circuits, if any are asked
    cmd: python -m stages.circuits_questions
    deps:
    - stages/circuits_questions.py
    - lib/innerworks/core
    - lib/innerworks/pipeline
    - lib/innerworks/circuits
    - models/language_model.json
    - data/circuits/pairs
    - data/circuits/plan/questions.json
    - data/circuits/scores
    params: [circuits.tasks, circuits.own_tasks, circuits.share, circuits.steps]
    outs: [data/circuits/answers]

  circuits_explorer:
    desc: The explorer's page
    cmd: python -m stages.circuits_explorer
    deps:
    - stages/circuits_explorer.py
    - lib/innerworks/core
    - lib/innerworks/pipeline
    - lib/innerworks/circuits
    - lib/innerworks/report
    - data/circuits/answers
    outs: [plots/explorer.html]

  circuits_statistics:
    desc: Tables, tests and intervals
    cmd: python -m stages.circuits_statistics
    deps:
    - stages/circuits_statistics.py
    - lib/innerworks/core
    - lib/innerworks/pipeline
    - lib/innerworks/circuits
    - lib/innerworks/analysis/circuits
    - models/language_model.json
    - data/circuits/pairs
    - data/circuits/scores
    - data/circuits/environments
    - data/circuits/evaluation
    - data/circuits/controls
    - data/circuits/verification.json
    params: [model, models, circuits]  # all that the record names
    outs:
    - metrics/circuits: {cache: false}
    metrics:
    - metrics/circuits.json: {cache: false}

  circuits_report:
    desc: Figures
    cmd: python -m stages.circuits_report
    deps:
    - stages/circuits_report.py
    - lib/innerworks/core
    - lib/innerworks/pipeline
    - lib/innerworks/circuits
    - lib/innerworks/analysis/circuits
    - lib/innerworks/report
    - metrics/circuits
    outs:
    - plots/circuits
    - plots/tracked/circuits: {cache: false}  # the few figures that git keeps

  compgen_corpus:
    desc: Generate the corpus, or read one from disk
    cmd: python -m stages.compgen_corpus
    deps:
    - stages/compgen_corpus.py
    - lib/innerworks/core
    - lib/innerworks/pipeline
    - lib/innerworks/compgen
    - ${compgen.corpus.source}
    params: [compgen.corpus]
    outs: [data/compgen/corpus, data/compgen/mask_splits]

  compgen_train:
    desc: Train a base model
    matrix: &cells
      task: ${compgen.tasks}
      seed: ${compgen.seeds}
    cmd: python -m stages.compgen_train ${item.task} ${item.seed}
    deps:
    - stages/compgen_train.py
    - lib/innerworks/core
    - lib/innerworks/pipeline
    - lib/innerworks/probing
    - lib/innerworks/compgen
    - data/compgen/corpus/split.train.json
    params: [compgen.architecture, compgen.train, compgen.dynamics]
    outs:
    - models/compgen/base/${item.task}-${item.seed}

  compgen_mask:
    desc: Find its subnetworks, and train the control masks
    matrix: *cells
    cmd: python -m stages.compgen_mask ${item.task} ${item.seed}
    deps:
    - stages/compgen_mask.py
    - lib/innerworks/core
    - lib/innerworks/pipeline
    - lib/innerworks/probing
    - lib/innerworks/compgen
    - data/compgen/mask_splits
    - models/compgen/base/${item.task}-${item.seed}
    params: [compgen.masks, compgen.dynamics, compgen.controls.masks]
    outs:
    - models/compgen/masks/${item.task}-${item.seed}

  compgen_evaluate:
    desc: Score and scrub the base model and its subnetworks
    matrix: *cells
    cmd: python -m stages.compgen_evaluate ${item.task} ${item.seed}
    deps:
    - stages/compgen_evaluate.py
    - lib/innerworks/core
    - lib/innerworks/pipeline
    - lib/innerworks/probing
    - lib/innerworks/compgen
    - data/compgen/corpus
    - models/compgen/base/${item.task}-${item.seed}
    - models/compgen/masks/${item.task}-${item.seed}
    params: [compgen.scrub, compgen.dynamics, compgen.controls, compgen.train.dropout]
    outs:
    - data/compgen/results/${item.task}-${item.seed}

  compgen_sweep_plan:
    desc: Write down the sweep's settings, which params.yaml may leave out
    cmd: python -m stages.compgen_sweep_plan
    deps:
    - stages/compgen_sweep_plan.py
    - lib/innerworks/core
    - lib/innerworks/pipeline
    - lib/innerworks/compgen
    params: [compgen]
    outs: [data/compgen/sweep_plan.json]

  compgen_sweep:
    desc: Score masks as their budget grows
    matrix: *cells
    cmd: python -m stages.compgen_sweep ${item.task} ${item.seed}
    deps:
    - stages/compgen_sweep.py
    - lib/innerworks/core
    - lib/innerworks/pipeline
    - lib/innerworks/probing
    - lib/innerworks/compgen
    - data/compgen/corpus
    - data/compgen/sweep_plan.json
    - models/compgen/base/${item.task}-${item.seed}
    params: [compgen.masks]
    outs:
    - data/compgen/sweep/${item.task}-${item.seed}

  compgen_twins_plan:
    desc: Write down the twins' settings, which params.yaml may leave out
    cmd: python -m stages.compgen_twins_plan
    deps:
    - stages/compgen_twins_plan.py
    - lib/innerworks/core
    - lib/innerworks/pipeline
    - lib/innerworks/compgen
    params: [compgen]
    outs: [data/compgen/twins_plan]

  compgen_twins:
    desc: Build models that are known to hold, and to lack, a generalising subnetwork
    matrix: *cells
    cmd: python -m stages.compgen_twins ${item.task} ${item.seed}
    deps:
    - stages/compgen_twins.py
    - lib/innerworks/core
    - lib/innerworks/pipeline
    - lib/innerworks/probing
    - lib/innerworks/compgen
    - data/compgen/corpus
    - data/compgen/twins_plan/tasks.json
    - data/compgen/twins_plan/planting.json
    - models/compgen/base/${item.task}-${item.seed}
    params: [compgen.train]
    outs:
    - models/compgen/twins/${item.task}-${item.seed}

  compgen_curves:
    desc: Score masks as they learn in a base model and its twins
    matrix: *cells
    cmd: python -m stages.compgen_curves ${item.task} ${item.seed}
    deps:
    - stages/compgen_curves.py
    - lib/innerworks/core
    - lib/innerworks/pipeline
    - lib/innerworks/probing
    - lib/innerworks/compgen
    - data/compgen/corpus
    - data/compgen/twins_plan/tasks.json
    - data/compgen/twins_plan/curves.json
    - models/compgen/base/${item.task}-${item.seed}
    - models/compgen/twins/${item.task}-${item.seed}
    params: [compgen.masks]
    outs:
    - data/compgen/curves/${item.task}-${item.seed}

  compgen_tables:
    desc: Gather every task and seed into tidy tables, and judge the paper's claims
    cmd: python -m stages.compgen_tables
    deps:
    - stages/compgen_tables.py
    - lib/innerworks/core
    - lib/innerworks/pipeline
    - lib/innerworks/compgen
    - lib/innerworks/analysis/compgen
    - data/compgen/corpus
    - data/compgen/results
    - data/compgen/sweep
    - data/compgen/curves
    - models/compgen/base
    - models/compgen/masks
    - models/compgen/twins
    params: [compgen]  # all that the record names
    outs:
    - metrics/compgen: {cache: false}
    metrics:
    - metrics/compgen.json: {cache: false}

  compgen_report:
    desc: Draw Table 2, Figures 4 to 9 and the controls
    cmd: python -m stages.compgen_report
    deps:
    - stages/compgen_report.py
    - lib/innerworks/core
    - lib/innerworks/pipeline
    - lib/innerworks/compgen
    - lib/innerworks/analysis/compgen
    - lib/innerworks/report
    - metrics/compgen
    outs:
    - plots/compgen
    - plots/tracked/compgen: {cache: false}  # the few figures that git keeps

  report:
    desc: Put both studies on one HTML page
    cmd: python -m stages.report
    deps:
    - stages/report.py
    - lib/innerworks/core
    - lib/innerworks/pipeline
    - lib/innerworks/report
    - metrics/circuits
    - metrics/compgen
    - plots/circuits
    - plots/compgen
    outs: [plots/report.html]  # it repeats every figure, so DVC stores it and git does not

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
- plots/tracked/circuits
- plots/tracked/compgen
