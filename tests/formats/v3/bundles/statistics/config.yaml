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
  kind: network
  statistics:
    pairs: 2
    smoothing: 5.0
    fresh: false
  recency: null
  features:
    min_count: 1
    numeric: piecewise_linear
    bins: 8
  embedding:
    dim: 2
    init_std: 0.01
    skip_crosses: false
    pooling: mean
    history: mean
  towers:
    linear:
      block: linear
      output: logit
    explicit:
      block: fm
      output: logit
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
