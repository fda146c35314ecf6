version: 3
data:
  fingerprint: f26940f6da29dac9
  plan:
    columns:
      site: categorical
      device: categorical
      price: numeric
    rows:
      split: random
  seed: 0
model:
  kind: ensemble
  members:
  - weight: 0.6667
    model:
      kind: network
      statistics: null
      recency: null
      features:
        min_count: 1
        numeric: piecewise_linear
        bins: 8
      embedding:
        dim: 4
        init_std: 0.01
        skip_crosses: false
        pooling: mean
        history: mean
      towers:
        implicit:
          block: mlp
          width: 16
          depth: 1
          activation: relu
          batch_norm: true
          dropout: 0.1
          hidden_gate: false
      head: sum
      loss: none
      contrastive: null
      outcomes: null
      pretrain: null
    train:
      optimizer: adam
      learning_rate: 0.019595864164794176
      batch_size: 128
      embedding_l2: 0.0001
      embedding_update: dense
      cowclip: null
      clip_norm: 10.0
      unknown_rate: 0.002
      epochs: 3.0
      anneal_epochs: null
      validate_every: auto
      shuffle: true
      decay: 0.1
      patience: 2
      grace_steps: 150
      average: 0.0
      output_bias: base_rate
      listwise: 0.0
      stop_on: auc
      calibrate: true
      sample_rows: null
      half_life: null
      seed: 1
      threads: 2
      precision: float32
      device: auto
  - weight: 0.3333
    model:
      kind: network
      statistics: null
      recency: null
      features:
        min_count: 1
        numeric: piecewise_linear
        bins: 8
      embedding:
        dim: 4
        init_std: 0.01
        skip_crosses: false
        pooling: mean
        history: mean
      towers:
        implicit:
          block: mlp
          width: 16
          depth: 1
          activation: relu
          batch_norm: true
          dropout: 0.1
          hidden_gate: false
      head: sum
      loss: none
      contrastive: null
      outcomes: null
      pretrain: null
    train:
      optimizer: adam
      learning_rate: 0.019595864164794176
      batch_size: 128
      embedding_l2: 0.0001
      embedding_update: dense
      cowclip: null
      clip_norm: 10.0
      unknown_rate: 0.002
      epochs: 3.0
      anneal_epochs: null
      validate_every: auto
      shuffle: true
      decay: 0.1
      patience: 2
      grace_steps: 150
      average: 0.0
      output_bias: base_rate
      listwise: 0.0
      stop_on: auc
      calibrate: true
      sample_rows: null
      half_life: null
      seed: 0
      threads: 2
      precision: float32
      device: auto
finish: refit
