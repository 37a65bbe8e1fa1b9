model: language-model
models: {}
circuits:
  tasks:
  - arithmetic
  - pronoun
  own_tasks:
    own:
      file: own.csv
      group: calculation
      columns:
        correct: correct
      verbatim: false
      encoding: utf-8
      skip_unusable: true
      chat: false
      reply: ''
  seed: 0
  dtype: auto
  first_token: true
  pairs:
    find: 8
    evaluate: 6
    examples: 1
    word_problems: generated
    operations: 1
    balanced: true
    chat: false
    reply: ''
  scorer: eap-ig
  metric: auto
  learning:
    steps: 2
    batch_size: 2
    rate: null
  steps: 2
  share: 0.3
  verify_pairs: 1
  controls:
    random_circuits: 1
    core: 0.8
    sizes: true
    second_scorer: true
    mean_ablation: false
    exact_edges: 6
    necessity: true
    reworded: true
    learned: true
    equal_faithfulness: 0.5
    pairs:
      find: null
      evaluate: null
  statistics:
    groups:
    - calculation
    - language
    normalise: row
    bootstrap: 50
    shared: null
  questions:
    circuits:
      knock_out: ~own
    smallest: 0.5
    positions: 2
    attention:
    - a1.h1
    explorer: true
compgen:
  tasks:
  - sp
  seeds:
  - 1
  corpus:
    source: my-corpus
    train_from: train
    files: null
    columns: null
    seed: 0
    lexicon_size: 26
    patterns:
    - pp_subj
    hints: 0
    stable_splits: true
    scrub_per_pattern: true
    sizes:
      train: 48
      validation: 4
      test: 4
      mask: 8
      mask_validation: 2
      gen: 4
      scrub: 12
      scrub_test: 6
  architecture:
    layers: 1
    heads: 2
    width: 8
    feed_forward: 8
    embedding_std: 0.5
    embedding_init: xavier
    source_marks: true
  train:
    epochs: 2.0
    batch_size: 16
    learning_rate: 0.002
    warmup_epochs: 0.15
    decay_share: 0.6
    beta2: 0.98
    weight_decay: 0.1
    clip: 1.0
    dropout: 0.0
    precision: float32
    embedding_boost: 2.0
  dynamics: []
  masks:
    epochs: 1.0
    batch_size: 4
    learning_rate: 0.3
    warmup_epochs: 0.0
    decay_share: 0.0
    beta2: 0.93
    weight_decay: 0.01
    clip: null
    dropout: 0.0
    precision: float32
    penalty: 1.0
    initial_theta: 1.6094379124341003
  scrub:
    concepts:
    - role
    labels: authors
    svd_tol: 1.0e-06
    sentences: 8
  controls:
    masks:
      random_layers: false
      wrong_rule: false
      mixed: false
    scrub:
      random_erasure: false
      probe: false
      default_svd_tol: false
      training_mode: false
  sweep:
    models: 0
    patterns:
    - pp_subj
    budgets:
    - 0.3
    penalties: []
    learning_rates: []
    batch_sizes: []
    sentences: 4
run:
  device: cpu
  threads: 1
  workers: 1
  launcher: null
  compile: false
  checkpoint_seconds: 30
