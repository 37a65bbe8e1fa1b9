# `innerworks profile smoke|default|extended|neurons|paper|english` writes a whole set of values into this file.

model: smollm2-1.7b  # a preset below, a hub id or a local folder
models:              # a preset may also pin a `revision`
  llama:
    id: meta-llama/Llama-3.1-8B
  qwen3-1.7b:
    id: Qwen/Qwen3-1.7B
  qwen3-4b:
    id: Qwen/Qwen3-4B
  qwen3-8b:
    id: Qwen/Qwen3-8B
  gpt2:
    id: openai-community/gpt2
  pythia-160m:
    id: EleutherAI/pythia-160m
  mistral-7b:
    id: mistralai/Mistral-7B-v0.1
  phi-3-mini:
    id: microsoft/Phi-3-mini-4k-instruct
  gemma-2-2b:
    id: google/gemma-2-2b
  gemma-3-1b:
    id: google/gemma-3-1b-pt
  smollm2-135m:
    id: HuggingFaceTB/SmolLM2-135M
  smollm2-360m:
    id: HuggingFaceTB/SmolLM2-360M
  smollm2-1.7b:
    id: HuggingFaceTB/SmolLM2-1.7B

circuits:
  tasks:
  - arithmetic
  - arithmetic_words
  - formula_bracketing
  - word_problem
  - spell_out
  - to_formula
  - sentence_bracketing
  - agreement
  - pronoun
  - hypernym
  - missing_term
  - sign
  - check_sum
  - divisible
  - copy_number
  - recall_number
  - look_up
  - same_number
  - name_operator
  - copy_digits
  - copy_numerals
  - copy_letters
  - copy_months
  - recall_digits
  - recall_numerals
  - recall_letters
  - recall_months
  - compute_digits
  - compute_numerals
  - compute_letters
  - compute_months
  own_tasks: {}  # for example: {capitals: {file: capitals.csv, group: knowledge, align: true, metric: sequence}}
  seed: 23
  dtype: float32 # float32, bfloat16, or auto: bfloat16 from 3 billion weights up
  first_token: true  # start every prompt with BOS, or else EOS
  backend: auto      # native, hooks (any Hugging Face decoder), or auto: native where it knows the family
  device_map: null   # auto spreads a large model over the cards, for one worker to run
  pairs:
    find: 16                  # pairs per task that find its circuit
    evaluate: 16              # other pairs, on which circuits are evaluated
    examples: 3               # worked examples in front of each prompt; the paper has none
    examples_for: {}          # other numbers of them for single tasks, for example: {math: 3}
    word_problems: generated  # generated, gsm-plus (from the hub), or a local GSM-Plus file
    operations: 2             # in a generated word problem: 2, or 1 for small models
    terms: 3                  # in a formula: 3, or 2 for small models
    balanced: true            # half of the calculation pairs defy "larger operand, larger answer"
    chat: false               # wrap the prompts in the model's chat template
    chat_template: null       # or in that of this other model, a hub id or a folder
    reply: ''                 # and start its reply with this
  scorer: eap-ig   # the paper's; or eap, midpoint, or the learned match or maximise
  metric: auto     # logit_diff, or prob_diff for sets of answers; or one of those, kl, or sequence for whole answers
  learning: {steps: null, batch_size: null, rate: null}  # for a learned scorer; null for its own
  faithfulness: ratio_of_means  # or mean_of_ratios: each pair's own ratio, as in the paper's English version
  steps: 5         # of integrated gradients
  share: 0.025     # of all edges, in a circuit
  verify_pairs: 0  # recomputed through TransformerLens hooks; 0 skips the check
  controls:
    random_circuits: 1   # matched random circuits evaluated per task
    core: 0.8            # the shared core: edges in at least this share of the circuits
    sizes: false         # faithfulness over circuit size, with CPR and CMD
    second_scorer: false  # the whole matrix again with plain EAP
    mean_ablation: false  # the whole matrix again with mean ablation
    exact_edges: 0       # edges per task that are patched exactly, to check the scorers
    necessity: false     # the matrix with each circuit knocked out
    reworded: false      # each task against its own second wording
    learned: false       # both matrices again with learned circuits
    equal_faithfulness: 0  # the matrix again with circuits just large enough for this faithfulness
    shares: []           # the matrix again at these shares of the edges, for example: [0.01, 0.05]
    whole_answers: []    # tasks on which every circuit is evaluated again by whole answers
    knock_out: []        # shares of the edges to knock out, sparing those out of the input and the first MLP
    lesions: [0.00025, 0.001]  # shares of the neurons to lesion, each task's on every task; [] for none
    pairs: {find: null, evaluate: 8}     # the most that a costly control uses; null for all
  statistics:
    groups: [calculation, language]  # is overlap within the first above overlap with the second?
    normalise: row   # divide faithfulness by its diagonal: row (as the paper does), column or none
    bootstrap: 2000  # resamples
    shared: null     # two tasks whose common edges are drawn; null takes the first of each group
  questions:         # answered in data/circuits/answers
    circuits: {}     # more circuits to measure, for example: {knock_out: "~own"}
    smallest: null   # a faithfulness, for which to find the fewest top edges
    positions: 0     # top edges whose scores are split by token
    spans: false     # by the span in which the prompts differ, not by distance from the end
    attention: []    # heads whose attention is written, for example: [a9.h9]
    explorer: false  # plots/explorer.html

compgen:
  tasks: [mt, sp]  # English to Japanese, and semantic parsing
  seeds: [0]       # a model per task and seed
  corpus:
    source: lib/innerworks/compgen/data/grammar.py  # the built-in grammar, or a folder with your own corpus
    train_from: train  # for a folder without a train file: dev or pooled
    files: null        # for a folder whose names do not tell: {train: a.tsv, test: b.tsv, gen: c.tsv}
    columns: null      # for files with other columns than COGS's: [source, mt, skip, category]
    seed: 0
    lexicon_size: 100  # nouns, names and verbs; null for all
    patterns: [pp_iobj, pp_subj]  # held out of training; also rc_subj, a relative clause on the subject
    hints: 0           # more training sentences, with a relative clause on a held-out position
    stable_splits: true  # resizing a split leaves those above it as they are
    scrub_per_pattern: true  # fit each pattern's erasers on sentences of its own, as the authors do
    sizes:
      train: 80000
      validation: 1000
      test: 1000
      mask: 6000            # this and the next two are per pattern
      mask_validation: 500
      gen: 1000
      scrub: 1500           # erasers are fitted on these
      scrub_test: 500       # and probed on these
  architecture:
    layers: 2  # in the encoder, and as many in the decoder
    heads: 4
    width: 96
    feed_forward: 192
    embedding_std: 0.5
    embedding_init: xavier  # as the authors; or normal, with embedding_std
    source_marks: true      # a start mark before each source, a tag and an end mark after it
  train:
    epochs: 1.5
    batch_size: 48
    learning_rate: 0.002
    warmup_epochs: 0.15
    decay_share: 0.6  # the rate falls to 0 over this last share of the steps
    beta2: 0.98
    weight_decay: 0.1
    clip: 1.0         # of the gradient's norm; null for none
    dropout: 0.0
    precision: auto   # float32, bfloat16, or auto: bfloat16 where the hardware has it
    embedding_boost: 2.0  # embeddings learn at this multiple of the rate
  dynamics: [0.3, 0.6]  # earlier checkpoints to mask and scrub, as shares of training
  masks:
    epochs: 1.0
    batch_size: 24
    learning_rate: 0.0354  # over these 250 steps it sums to the paper's budget, 8.85
    warmup_epochs: 0.0
    decay_share: 0.0
    beta2: 0.93            # Adam's memory is the same share of the steps as the paper's
    weight_decay: 0.01
    clip: null
    dropout: 0.0
    precision: auto
    penalty: 1.0           # lambda, on the share of open gates
    penalty_mean: fused    # as the authors; or matrices; or paper_size: each gate as in a model of their size
    initial_theta: 1.6094379124341003  # ln 5
  scrub:
    concepts: [constituency, dependency]  # the kinds to erase; also role
    labels: authors  # their label scheme, or nested: every NP inside one that has a PP counts too
    svd_tol: 1.0e-6  # concept-erasure's own 0.01 can leave a rare label in place
    sentences: 400   # scored after each erasure, per split; null for all
  controls:
    masks:
      random_layers: true  # a mask on untrained layers
      wrong_rule: true     # a mask trained towards a wrong attachment of the PP
      mixed: true          # a mask with training data mixed in; not the paper's protocol
    scrub:
      random_erasure: true   # of equal rank, orthogonal and whitened
      probe: true            # a held-out linear probe before and after
      default_svd_tol: true  # erase again with the library's tolerance
      training_mode: true    # erase again with dropout and sampled gates on
      placebo: true          # erase what word and position predict of the labels, and what they do not
  twins:                     # models that are known to hold, and to lack, a generalising subnetwork
    tasks: [mt]              # the tasks whose base models get twins; [] for none
    planting:                # how a base model is tuned to hold one
      steps: 600
      batch_size: 24
      learning_rate: 0.002
    curves:                  # masks are scored as they learn, in the base model and in its twins
      tuning_rate: 0.001     # of the fine-tuning that they are compared with
      sentences: 300         # scored at each point; null for all
  sweep:                       # masks scored as their budget, the summed learning rate, grows
    models: 0                  # how many base models, seed by seed; 0 for none, null for all
    patterns: [pp_iobj]
    budgets: [2.2, 4.4, 8.85, 13.3, 17.7, 26.5]  # the paper's is 8.85
    penalties: [0.1, 10.0]     # this and the next two: other values to try, one at a time
    learning_rates: []
    batch_sizes: []
    sentences: 400             # scored at each budget, per split; null for all

# How the work is done. No stage depends on these, so changing them reruns nothing.
run:
  device: auto            # auto, cpu, cuda or cuda:N
  threads: null           # CPU threads per process; null leaves it to PyTorch
  workers: 1              # local processes for independent jobs: one per GPU or core
  launcher: null          # for example: torchrun --standalone --nproc-per-node 4
  compile: false          # torch.compile compgen's steps; not yet measured on a GPU
  checkpoint_seconds: 30  # how often unfinished work is saved
