version: 1
data:
  fingerprint: f37051dd0b9bb663
  seed: 0
model:
  kind: network
  statistics:
    pairs: 32
    smoothing: 5.0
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
  learning_rate: 0.01
  batch_size: 256
  embedding_l2: 0.001
  embedding_update: dense
  cowclip: null
  clip_norm: 10.0
  unknown_rate: 0.002
  epochs: 100.0
  validate_every: 1000000
  decay: 0.1
  patience: 2
  grace_steps: 150
  average: 0.5
  stop_on: auc
  sample_rows: null
  seed: 0
  threads: 1
  precision: float32
  device: auto
