model:
  embedding:
    dim:
      choice:
      - 2
      - 4
  towers:
    implicit:
      block: mlp
      width: 16
      depth: 1
train:
  epochs: 3
  batch_size: 128
  learning_rate:
    float:
    - 0.01
    - 0.05
  precision: float32
search:
  baselines:
  - lr
  seeds: 2
