# What `auto` becomes on a log of millions of rows. Every trial takes one or two passes over all of them, and
# one that falls behind leaves early. dcn_family.yaml explains the language.
version: 1

define:
  # Each setting of these is computed once, in passes of its own, so there are only a few.
  crosses: &crosses {pairs: {choice: [4, 8, 16, 32]}}
  maybe_crosses: &maybe_crosses
    one_of: {absent: null, present: *crosses}
  counted: &counted
    statistics:
      one_of: {absent: null, present: {pairs: {choice: [8, 16]}}}
    cooccurrence:   # drawn only with two id columns
      one_of: {absent: null, present: {pairs: 3, rank: {choice: [16, 32]}}}

model:
  features:
    numeric: {choice: [piecewise_linear, quantile_buckets]}
    min_count: {choice: [5, 20, 100]}
  trends:   # drawn only under a split by time
    one_of:
      absent: null
      present: {columns: 2, pairs: {choice: [0, 2]}}
  recency:   # drawn only with data.recency
    one_of:
      absent: null
      present: {columns: {choice: [1, 2, 4]}, windows: {choice: [2, 4]}}

  # The last two cost as the square of the columns, so `auto` leaves them out where a log is wide for its time.
  one_of:
    linear:
      crosses: *maybe_crosses
      embedding: null
      towers: {linear: linear}

    fm:
      crosses: *maybe_crosses
      embedding: {dim: {choice: [8, 16]}}
      towers: {linear: linear, explicit: {block: fm}}

    fwfm:
      <<: *counted
      crosses: *maybe_crosses
      embedding: {dim: {choice: [8, 16, 32]}}
      towers: {linear: linear, explicit: {block: fwfm}}

    deep:
      <<: *counted
      embedding: {dim: {choice: [8, 16]}}
      towers:
        explicit:
          one_of:
            absent: null
            cross: {block: cross, weight: full, depth: {int: [1, 2]}}
        implicit: {block: mlp, width: {choice: [64, 128]}, depth: {int: [1, 2]}, dropout: 0, batch_norm: false}

train:
  shuffle: {choice: [true, false]}   # in the log's order, a pass ends on the newest rows
  epochs: {int: [1, 2]}
  anneal_epochs: {int: [1, 2]}   # a pass that ends before its rate is 0 follows a drift
  unknown_rate: auto
  decay: 1
  optimizer:   # for all but the deep models, which take the keys after it
    kind: adagrad
    learning_rate: {float: [0.02, 0.5], log: true}
    l2: {float: [0.03, 300], log: true}
    occurrence_l2: {float: [1e-4, 0.1], log: true}
  learning_rate: {float: [2e-3, 3e-2], log: true}
  batch_size: 4096
  embedding_l2: {float: [1e-7, 1e-3], log: true}
  embedding_update: lazy

search:
  trial_rows: all
  cover: 0
  prune_below: 90
  baselines: [lr]
  seeds: 1   # on so many rows, a seed changes little
  ensemble_size: 3
  finish: refit

  start_from:
    - lr with crosses:
        model: {<<: &recent {trends: {columns: 2, pairs: 0}}, preset: lr, features: {min_count: 5}, crosses: {pairs: 8}}
        train: {optimizer: &for_lr {kind: adagrad, learning_rate: 0.1, l2: 10, occurrence_l2: 0.001},
                epochs: 1, anneal_epochs: 1}
    - narrow fwfm with all inputs:
        model: &fwfm
          <<: *recent
          preset: fwfm
          embedding: {dim: 8}
          features: {min_count: 5}
          statistics: {pairs: 8}
          cooccurrence: {pairs: 3, rank: 32}
        train: &for_fwfm {optimizer: {kind: adagrad, learning_rate: 0.15, l2: 0.3, occurrence_l2: 0.001},
                          epochs: 1, anneal_epochs: 1}
    - lr in the log's order:
        model: {<<: *recent, preset: lr, features: {min_count: 5}, crosses: {pairs: 16}}
        train: {optimizer: *for_lr, epochs: 1, anneal_epochs: 2, shuffle: false}
    - fm with crosses:
        model: {preset: fm, embedding: {dim: 8}, features: {min_count: 20}, crosses: {pairs: 8}}
        train: {optimizer: {kind: adagrad, learning_rate: 0.1, l2: 30, occurrence_l2: 0.01}, epochs: 1, anneal_epochs: 1}
    - fwfm with all inputs:
        model: {<<: *fwfm, embedding: {dim: 16}}
        train: *for_fwfm
    - lr with recency:   # passed over without data.recency
        model: {<<: *recent, preset: lr, features: {min_count: 5}, crosses: {pairs: 8}, recency: {columns: 2, windows: 4}}
        train: {optimizer: *for_lr, epochs: 1, anneal_epochs: 1}
