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
train:
  optimizer:
    kind: adagrad
    learning_rate: 0.1
    l2: 3.0
    occurrence_l2: 0.001
  unknown_rate: 0.002
  epochs: 100.0
  anneal_epochs: 4.0
  validate_every: auto
  shuffle: true
  decay: 0.1
  patience: 2
  output_bias: base_rate
  stop_on: auc
  calibrate: true
  sample_rows: null
  half_life: null
  seed: 1
  threads: 2
  device: auto
