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
    dim: 10
    init_std: 0.01
    skip_crosses: false
    pooling: mean
    history: mean
  towers:
    coupled:
      block: coupled
      explicit:
        kind: cross
        weight:
          kind: mixture
          rank: 32
          experts: 4
        crossing: linear
      depth: 4
      fusion: concat
      fuse_last: false
      router:
        kind: broker
        experts: 4
        dropout: 0.0
      route_input: true
      route_layers: true
      batch_norm: true
      dropout: 0.1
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
  precision: auto
  device: cpu
