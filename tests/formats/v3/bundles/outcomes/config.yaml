version: 3
data:
  joins:
  - key:
    - item
  label:
  - click
  - bought
  outcomes:
    bought:
      follows: click
  columns:
    tags:
      kind: multi
    query:
      kind: categorical
      hash_buckets: 7
  position: slot
  crosses:
    site_by_hour:
    - site
    - shown.hour
  histories:
    seen:
      user: user
      item: item
      length: 3
  fingerprint: 97924eba494a3ad8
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
      brand: categorical
    rows:
      split: time
      time: shown
      untimed: placed
      stale: true
  seed: 0
model:
  kind: network
  statistics: null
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
    implicit:
      block: mlp
      width: 64
      depth: 2
      activation: relu
      batch_norm: true
      dropout: 0.1
      hidden_gate: false
  head: sum
  loss: none
  contrastive: null
  outcomes:
    sharing:
      kind: mmoe
      experts: 4
    tower:
      block: mlp
      width: 32
      depth: 1
      activation: relu
      batch_norm: true
      dropout: 0.1
      hidden_gate: false
    chained: true
    weighting:
      kind: fixed
      later: 1.0
      labels: {}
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
