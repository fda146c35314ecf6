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
  offset: served
  monotone:
    price: increasing
  crosses:
    site_by_hour:
    - site
    - shown.hour
  histories:
    seen:
      user: user
      item: item
      length: 3
  fingerprint: 1598a476a900dc79
  plan:
    columns:
      shown: time
      user: categorical
      item: categorical
      site: categorical
      tags:
        kind: multi
        separator: '|'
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
  embedding: null
  towers:
    linear:
      block: linear
      output: logit
  head: sum
  loss: none
  contrastive: null
  outcomes: null
  pretrain: null
  crosses:
    pairs: 2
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
