# What `innerworks profile` writes into params.yaml for the circuits study.
smoke:
  model: smollm2-135m
  circuits:
    tasks: [arithmetic, word_problem, agreement]
    pairs: {find: 4, evaluate: 6, examples: 1, word_problems: generated}
    steps: 2
    share: 0.025
    verify_pairs: 1
    controls:
      {random_circuits: 1, core: 0.8, sizes: false, second_scorer: false, mean_ablation: false, exact_edges: 0}
    statistics: {bootstrap: 50}

default:
  model: smollm2-360m
  circuits:
    tasks: &ten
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
    pairs: {find: 40, evaluate: 32, examples: 3, word_problems: generated}
    steps: 5
    share: 0.025
    verify_pairs: 2
    controls:
      {random_circuits: 1, core: 0.8, sizes: false, second_scorer: false, mean_ablation: false, exact_edges: 0}
    statistics: {bootstrap: 2000}

paper:
  model: llama
  circuits:
    tasks: *ten
    pairs: {find: 500, evaluate: 500, examples: 0, word_problems: gsm-plus}
    steps: 5
    share: 0.025
    verify_pairs: 2
    controls:
      {random_circuits: 5, core: 0.8, sizes: true, second_scorer: true, mean_ablation: true, exact_edges: 96}
    statistics: {bootstrap: 2000}
