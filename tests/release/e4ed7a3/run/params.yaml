# `innerworks profile smoke|default|paper` writes a whole set of values into this file.

model: language-model # a preset below, a hub id or a local folder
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
  smollm2-135m:
    id: HuggingFaceTB/SmolLM2-135M
  smollm2-360m:
    id: HuggingFaceTB/SmolLM2-360M
  smollm2-1.7b:
    id: HuggingFaceTB/SmolLM2-1.7B

circuits:
  tasks:
  - arithmetic
  - pronoun
  own_tasks:     # for example: {capitals: {file: capitals.csv, group: knowledge}}
    own:
      file: own.csv
      group: calculation
  seed: 0
  dtype: auto    # float32, bfloat16, or auto: bfloat16 from 3 billion weights up
  pairs:
    find: 4                   # pairs per task that find its circuit
    evaluate: 6               # other pairs, on which circuits are evaluated
    examples: 1               # worked examples in front of each prompt; the paper has none
    word_problems: generated  # generated, gsm-plus (from the hub), or a local GSM-Plus file
  steps: 2         # of integrated gradients
  share: 0.3       # of all edges, in a circuit
  verify_pairs: 1  # recomputed through TransformerLens hooks; 0 skips the check
  controls:
    random_circuits: 1   # matched random circuits evaluated per task
    core: 0.8            # the shared core: edges in at least this share of the circuits
    sizes: true          # faithfulness over circuit size, with CPR and CMD
    second_scorer: true   # the whole matrix again with plain EAP
    mean_ablation: true   # the whole matrix again with mean ablation
    exact_edges: 6       # edges per task that are patched exactly, to check the scorers
  statistics:
    groups: [calculation, language]  # is overlap within the first above overlap with the second?
    normalise: row   # divide faithfulness by its diagonal: row (as the paper does), column or none
    bootstrap: 50    # resamples
    shared:          # two tasks whose common edges are drawn; null takes the first of each group

compgen:
  tasks:           # English to Japanese, and semantic parsing
  - mt
  seeds: [0]       # a model per task and seed
  corpus:
    source: lib/innerworks/compgen/data/grammar.py  # the built-in grammar, or a folder with your own corpus
    train_from: train  # for a folder without a train file: dev or pooled
    seed: 0
    lexicon_size: 26   # nouns, names and verbs; null for all
    hints: 0           # more training sentences, with a relative clause on a held-out position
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
    layers: 1  # in the encoder, and as many in the decoder
    heads: 2
    width: 8
    feed_forward: 8
    embedding_std: 0.5
  train:
    epochs: 2.0
    batch_size: 16
    learning_rate: 0.002
    warmup_epochs: 0.2
    decay_share: 0.6  # the rate falls to 0 over this last share of the steps
    beta2: 0.98
    weight_decay: 0.1
    clip: 1.0         # of the gradient's norm; null for none
    dropout: 0.1
    precision: float32 # float32, bfloat16, or auto: bfloat16 where the hardware has it
  dynamics: [0.5]       # earlier checkpoints to mask and scrub, as shares of training
  masks:
    epochs: 1.0
    batch_size: 4
    learning_rate: 0.3
    warmup_epochs: 0.0
    decay_share: 0.5
    beta2: 0.98
    weight_decay: 0.0
    clip:
    dropout: 0.0
    precision: float32
    penalty: 0.1        # lambda, on the share of open gates
    initial_theta: 3.0
  scrub:
    svd_tol: 1.0e-6  # concept-erasure's own 0.01 can leave a rare label in place
    sentences: 8     # scored after each erasure, per split; null for all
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

# How the work is done. No stage depends on these, so changing them reruns nothing.
run:
  device: cpu             # auto, cpu, cuda or cuda:N
  threads:                # CPU threads per process; null leaves it to PyTorch
  launcher:               # for example: torchrun --standalone --nproc-per-node 4
  checkpoint_seconds: 30  # how often unfinished work is saved
