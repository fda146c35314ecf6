# How to read each user's history. The data needs a history column: see docs/features.md.
# dcn_family.yaml explains the language.
version: 1

model:
  cooccurrence:   # drawn only with two id columns
    one_of:
      absent: null
      wide: {pairs: 1, rank: {choice: [16, 32, 64]}}
      many: {pairs: {choice: [3, 8]}, rank: {choice: [4, 8]}}
  trends:   # drawn only under a split by time
    one_of:
      absent: null
      present: {columns: {choice: [2, 4]}, pairs: {choice: [0, 2, 6]}}
  embedding:
    dim: {choice: [8, 16, 32]}
    history:
      one_of:
        pooled: {choice: [mean, sum, max]}
        din: {kind: din, width: {choice: [16, 32, 64]}, softmax: {choice: [false, true]}}
        dien: {kind: dien, auxiliary_weight: {choice: [0, 0.1, 0.5]}}
    pooling: {choice: [mean, sum, max, k_max]}   # of multi-valued columns
  towers:
    explicit:
      one_of:
        absent: null
        fm: {block: fm}
        cross: {block: cross, depth: {int: [1, 3]}}
    implicit:
      block: mlp
      width: {choice: [64, 128, 256]}
      depth: {int: [1, 3]}
      dropout: {float: [0, 0.5]}

train:
  half_life:   # drawn only under a split by time
    one_of: {absent: null, present: {float: [0.1, 2], log: true}}
  listwise: {choice: [0, 0.2, 0.8]}   # drawn only for a log with requests
  learning_rate: {float: [5e-4, 3e-2], log: true}
  batch_size: {choice: [256, 512, 1024]}
  embedding_l2: {float: [1e-8, 0.2], log: true}
  average: 0.5
  anneal_epochs: {int: [1, 40], log: true}
  decay: 1
  patience: 4

search:
  start_from:
    - dnn: {model: dnn, train: &quick {learning_rate: 0.01, embedding_l2: 1e-3}}
    - din: {model: din, train: *quick}
    - dien: {model: dien, train: *quick}
