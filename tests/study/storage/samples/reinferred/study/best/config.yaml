version: 1
data:
  fingerprint: 402f0f023a1bfe83
  seed: 0
model:
  kind: network
  statistics: null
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
  pretrain: null
train:
  learning_rate: 0.010329904844488218
  batch_size: 64
  embedding_l2: 0.0001
  embedding_update: dense
  cowclip: null
  clip_norm: 10.0
  unknown_rate: 0.002
  epochs: 2.0
  validate_every: 1000000
  decay: 0.1
  patience: 2
  grace_steps: 150
  average: 0.0
  stop_on: auc
  sample_rows: null
  seed: 0
  threads: 2
  precision: float32
  device: auto
