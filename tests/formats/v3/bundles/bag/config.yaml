version: 3
data:
  joins:
  - key:
    - item
  columns:
    tags:
      kind: multi
    query:
      kind: categorical
      hash_buckets: 7
  split: random
  fingerprint: bc886b9603938f9c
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
      split: random
      time: shown
      untimed: placed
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
  optimizer:
    kind: adagrad
    learning_rate: 0.1
    l2: 1.0
    occurrence_l2: 0.01
  unknown_rate: 0.002
  epochs: 4.0
  anneal_epochs: null
  validate_every: auto
  shuffle: true
  decay: 0.1
  patience: 2
  output_bias: base_rate
  stop_on: auc
  calibrate: true
  sample_rows: null
  half_life: null
  seed: 0
  threads: 2
  device: auto
finish:
  kind: bag
  folds: 2
