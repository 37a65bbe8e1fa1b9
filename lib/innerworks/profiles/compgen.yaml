# Toy size: every stage and control runs, and the figures mean nothing.
smoke:
  compgen:
    seeds: [0]
    corpus:
      lexicon_size: 40
      hints: 0
      stable_splits: true
      scrub_per_pattern: true
      sizes:
        train: 600
        validation: 16
        test: 16
        mask: 48
        mask_validation: 16
        gen: 16
        scrub: 48
        scrub_test: 24
    architecture:
      layers: 1
      heads: 2
      width: 32
      feed_forward: 32
      embedding_std: 0.5
      embedding_init: xavier
      source_marks: true
    train:
      epochs: 2.0
      batch_size: 48
      learning_rate: 0.002
      warmup_epochs: 0.2
      decay_share: 0.6
      beta2: 0.98
      weight_decay: 0.1
      clip: 1.0
      dropout: 0.1
      precision: float32
      embedding_boost: 1.0
    dynamics: [0.5]
    masks:
      epochs: 1.0
      batch_size: 24
      learning_rate: 0.3
      warmup_epochs: 0.0
      decay_share: 0.5
      beta2: 0.98
      weight_decay: 0.0
      clip: null
      dropout: 0.0
      precision: float32
      penalty: 0.1
      penalty_mean: fused
      initial_theta: 3.0
    scrub:
      labels: authors
      svd_tol: 1.0e-6
      sentences: 8
    controls:
      masks:
        random_layers: true
        wrong_rule: true
        mixed: true
      scrub:
        random_erasure: true
        probe: true
        default_svd_tol: true
        training_mode: true
        placebo: true
    twins:
      tasks: [mt]
      planting: {steps: 4, batch_size: 12, learning_rate: 0.001}
      curves: {tuning_rate: 0.001, sentences: 8}
    sweep:
      models: 1
      patterns: [pp_iobj]
      budgets: [0.3, 0.6]
      penalties: [1.0]
      learning_rates: []
      batch_sizes: []
      sentences: 8

# Sized for 2 CPU cores, with settings chosen on the validation splits.
default:
  compgen:
    seeds: [0]
    corpus:
      lexicon_size: 100
      hints: 0
      stable_splits: true
      scrub_per_pattern: true
      sizes:
        train: 80000
        validation: 1000
        test: 1000
        mask: 6000
        mask_validation: 500
        gen: 1000
        scrub: 1500
        scrub_test: 500
    architecture:
      layers: 2
      heads: 4
      width: 96
      feed_forward: 192
      embedding_std: 0.5
      embedding_init: xavier
      source_marks: true
    train:
      epochs: 1.5
      batch_size: 48
      learning_rate: 0.002
      warmup_epochs: 0.15
      decay_share: 0.6
      beta2: 0.98
      weight_decay: 0.1
      clip: 1.0
      dropout: 0.0
      precision: auto
      embedding_boost: 2.0
    dynamics: [0.3, 0.6]
    masks:
      epochs: 1.0
      batch_size: 24
      learning_rate: 0.0354
      warmup_epochs: 0.0
      decay_share: 0.0
      beta2: 0.93
      weight_decay: 0.01
      clip: null
      dropout: 0.0
      precision: auto
      penalty: 1.0
      penalty_mean: fused
      initial_theta: 1.6094379124341003
    scrub:
      labels: authors
      svd_tol: 1.0e-6
      sentences: 400
    controls:
      masks:
        random_layers: true
        wrong_rule: true
        mixed: true
      scrub:
        random_erasure: true
        probe: true
        default_svd_tol: true
        training_mode: true
        placebo: true
    twins:
      tasks: [mt]
      planting: {steps: 600, batch_size: 24, learning_rate: 0.002}
      curves: {tuning_rate: 0.001, sentences: 300}
    sweep:
      models: 0
      patterns: [pp_iobj]
      budgets: [2.2, 4.4, 8.85, 13.3, 17.7, 26.5]
      penalties: [0.1, 10.0]
      learning_rates: []
      batch_sizes: []
      sentences: 400

# Kumon and Yanaka's settings, from their paper and, where it is silent, their code. It needs a GPU.
paper:
  compgen:
    seeds: [0, 1, 2]
    corpus:
      lexicon_size: null
      hints: 0
      stable_splits: true
      scrub_per_pattern: true
      sizes:
        train: 80000
        validation: 2000
        test: 10000
        mask: 15000
        mask_validation: 3000
        gen: 12000
        scrub: 9000
        scrub_test: 1000
    architecture:
      layers: 3
      heads: 4
      width: 512
      feed_forward: 2048
      embedding_std: 0.5
      embedding_init: xavier
      source_marks: true
    train:
      epochs: 500
      batch_size: 256
      learning_rate: 0.0001
      warmup_epochs: 20
      decay_share: 0.0
      beta2: 0.999
      weight_decay: 0.1
      clip: null
      dropout: 0.1
      precision: auto
      embedding_boost: 1.0
    dynamics: [0.2, 0.4, 0.6, 0.8]
    masks:
      epochs: 300
      batch_size: 256
      learning_rate: 0.0005
      warmup_epochs: 0.0
      decay_share: 0.0
      beta2: 0.999
      weight_decay: 0.01
      clip: null
      dropout: 0.1
      precision: auto
      penalty: 1.0
      penalty_mean: fused
      initial_theta: 1.6094379124341003
    scrub:
      labels: authors
      svd_tol: 1.0e-6
      sentences: null
    controls:
      masks:
        random_layers: true
        wrong_rule: true
        mixed: true
      scrub:
        random_erasure: true
        probe: true
        default_svd_tol: true
        training_mode: true
        placebo: true
    twins:
      tasks: [mt, sp]
      planting: {steps: 3000, batch_size: 256, learning_rate: 0.0001}
      curves: {tuning_rate: 0.00005, sentences: 3000}
    sweep:
      models: 2
      patterns: [pp_iobj, pp_subj]
      budgets: [1.1, 2.2, 4.4, 8.85, 17.7, 35.4]
      penalties: [0.1, 10.0]
      learning_rates: []
      batch_sizes: []
      sentences: 3000
