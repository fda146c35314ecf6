# What `auto` becomes on a log of millions of rows. Every trial takes one pass over all of them, or a few, and
# one that falls behind leaves early. dcn_family.yaml explains the language.
version: 1

model:
  features:
    numeric: {choice: [piecewise_linear, quantile_buckets]}
    min_count: {choice: [5, 20, 100]}
  columns:
    one_of:
      absent: null
      present: {share: 0.5}
  trends:   # drawn only under a split by time
    one_of:
      absent: null
      present: {columns: 2, pairs: {choice: [0, 2]}}
  recency:   # drawn only with data.recency
    one_of:
      absent: null
      present: {columns: {choice: [1, 2, 4]}, windows: {choice: [2, 4]}}

  one_of:
    linear:
      embedding: null
      towers: {linear: linear}

    shallow:
      embedding:
        dim: {choice: [4, 8, 16]}
      towers:
        linear: linear
        explicit: {block: {choice: [fm, fwfm]}}

train:
  shuffle: {choice: [true, false]}   # in the log's order, a pass ends on the newest rows
  anneal_epochs: {int: [1, 2]}
  unknown_rate: auto
  decay: 1
  optimizer:
    kind: adagrad
    learning_rate: {float: [0.01, 0.5], log: true}
    l2: {float: [0.1, 300], log: true}
    occurrence_l2: {float: [1e-4, 0.3], log: true}

search:
  trial_rows: all
  cover: 0
  prune_below: 67
  baselines: [lr]
  seeds: 1   # on so many rows, a seed changes little
  ensemble_size: 3
  finish: refit
  start_from:
    - lr:
        model: {preset: lr, features: {min_count: 5}}
        train: {optimizer: &for_lr {kind: adagrad, learning_rate: 0.1, l2: 10, occurrence_l2: 0.001}, anneal_epochs: 1}
    - lr in the log's order:
        model: {preset: lr, features: {min_count: 5}}
        train: {optimizer: *for_lr, anneal_epochs: 1, shuffle: false}
    - fm:
        model: {preset: fm, embedding: {dim: 8}, features: {min_count: 20}}
        train: {optimizer: {kind: adagrad, learning_rate: 0.1, l2: 30, occurrence_l2: 0.01}, anneal_epochs: 1}
