version: 3
data:
  columns:
    tags:
      kind: multi
    query:
      kind: categorical
      hash_buckets: 7
  crosses:
    site_by_hour:
    - site
    - shown.hour
  histories:
    seen:
      user: user
      item: item
      length: 3
  fingerprint: ab092bd1c07c6e18
  plan:
    columns:
      shown: time
      user: categorical
      item: categorical
      site: categorical
      tags:
        kind: multi
        separator: '|'
      price: numeric
    rows:
      split: time
      time: shown
      untimed: placed
      stale: true
  seed: 0
model:
  kind: ensemble
  members:
  - weight: 2.0
    model:
      kind: network
      statistics: null
      recency: null
      features:
        min_count: 5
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
      learning_rate: 0.02
      batch_size: 128
      embedding_l2: 0.0001
      embedding_update: dense
      cowclip: null
      clip_norm: 10.0
      unknown_rate: 0.002
      epochs: 4.0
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
      threads: 1
      precision: bf16
      device: cpu
  - weight: 1.0
    model:
      kind: gbdt
      statistics:
        pairs: 1
        smoothing: 5.0
        fresh: false
      recency: null
      raw_ids: false
      min_count: 10
      max_categories: 10000
      rounds: 4
      patience: 30
      max_depth: 2
      learning_rate: 0.05
      min_child_weight: 5.0
      l2: 10.0
      row_share: 0.8
      column_share: 0.6
      max_rows: 2000000
      bins: 256
      bin_rows: null
    train:
      listwise: 0.0
      stop_on: auc
      calibrate: true
      sample_rows: null
      half_life: null
      seed: 0
      threads: 2
      device: auto
