# The default: models that are cheap to train and unlike each other. No one family wins on every log, and
# unlike models blend best. dcn_family.yaml explains the language.
version: 1

define:
  dropout: &dropout {float: [0, 0.5]}
  mlp: &mlp {block: mlp, width: {choice: [64, 128, 256, 400]}, depth: {int: [1, 3]}, dropout: *dropout,
             batch_norm: {choice: [true, false]}}
  half: &half {block: cross, weight: half, depth: {int: [1, 4]}, dropout: *dropout}
  cin: &cin {block: cin, width: {choice: [8, 16, 32]}, depth: {int: [1, 3]}}

  # Click rates and counts of columns and pairs. Each setting is computed once, so there are only a few.
  statistics: &statistics {pairs: {choice: [0, 16, 32, 64, 128]}, fresh: {choice: [false, true]}}
  maybe_statistics: &maybe_statistics
    one_of: {absent: null, present: *statistics}

model:
  # Keys that trees do not have reach only the networks.
  embedding:
    dim: {choice: [4, 8, 16, 32]}
  features:
    numeric: {choice: [piecewise_linear, quantile_buckets, log_buckets]}
    min_count: {choice: [1, 5, 20]}
  columns:
    one_of:
      absent: null
      present: {share: {choice: [0.25, 0.5]}}
  cooccurrence:   # drawn only with two id columns
    one_of:
      absent: null
      wide: {pairs: 1, rank: {choice: [4, 16, 32, 64]}}
      many: {pairs: {choice: [3, 8]}, rank: {choice: [4, 8]}}
  trends:   # drawn only under a split by time
    one_of:
      absent: null
      present: {columns: {choice: [2, 4]}, pairs: {choice: [0, 2, 6]}}
  recency:   # drawn only with data.recency, which says what events a deployed model has
    one_of:
      absent: null
      present: {columns: {choice: [1, 2, 4]}, windows: {choice: [2, 3, 4]}}

  one_of:
    trees:
      kind: gbdt
      rounds: 3000
      patience: 20
      learning_rate: {float: [0.02, 0.4], log: true}
      max_depth: {int: [2, 10]}
      min_child_weight: {float: [0.5, 100], log: true}
      l2: {float: [0.1, 1000], log: true}
      column_share: {float: [0.1, 1], log: true}
      row_share: {choice: [0.7, 1]}
      bins: {choice: [64, 256, 1024]}
      bin_rows: 20000
      one_of:
        statistics: {statistics: *statistics, raw_ids: false}
        ids: {statistics: *maybe_statistics, min_count: {int: [1, 300], log: true}}

    linear:
      statistics: *maybe_statistics
      embedding: null
      towers: {linear: linear}

    shallow:
      statistics: *maybe_statistics
      embedding:
        dim: {choice: [4, 8, 16, 32, 64, 128]}
      towers:
        linear: linear
        explicit:
          one_of:
            pairs: {block: {choice: [fm, fwfm, fmfm]}}
            cin: *cin

    field_aware:
      statistics: *maybe_statistics
      embedding: null
      towers:
        linear: linear
        explicit: {block: ffm, dim: {choice: [2, 4, 8, 16, 32]}}

    deep:
      statistics: *maybe_statistics
      towers:
        linear:
          one_of: {absent: null, present: linear}
        explicit:
          one_of:
            absent: null
            pairs: {block: {choice: [fm, fwfm]}}
            cin: *cin
            cross: {block: cross, weight: {choice: [vector, low_rank, full, gated]}, depth: {int: [1, 3]}}
        implicit: *mlp

    dcn_v3:
      statistics: *maybe_statistics
      embedding:
        dim: {choice: [4, 8, 16]}
      towers:
        ecn: {<<: *half, crossing: exponential}
        lcn: {<<: *half, crossing: linear}
      head: mean_logit
      loss: adaptive

# But for the first two, these are drawn only for networks.
train:
  half_life:   # drawn only under a split by time
    one_of: {absent: null, present: {float: [0.1, 2], log: true}}
  listwise: {choice: [0, 0.2, 0.8]}   # drawn only for a log with requests
  learning_rate: {float: [1e-3, 3e-2], log: true}
  batch_size: {choice: [256, 512, 1024, 2048, 4096]}
  embedding_l2: {float: [1e-6, 0.2], log: true}
  unknown_rate: auto
  average: 0.5
  anneal_epochs: {int: [1, 40], log: true}
  decay: 1
  patience: 4
  optimizer:   # drawn only for the models that AdaGrad can train; Adam's keys are then left out
    one_of:
      adagrad:
        kind: adagrad
        learning_rate: {float: [0.005, 0.5], log: true}
        l2: {float: [0.03, 300], log: true}
        occurrence_l2: {float: [1e-4, 0.3], log: true}
      adam: adam

search:
  cover: 0.1   # a short search has no time for options that the starts leave out

  # The quick ones come first. benchmarks/starts.py compares them. Batch sizes, numbers of pairs, shares of columns and Adam's
  # epochs are fitted to the log. Trends are left out unless it is split by time, and then their starts come first.
  start_from:
    # These two are passed over without data.recency.
    - gbdt on recency:
        model:
          <<: &trees {kind: gbdt, rounds: 3000, patience: 20, bins: 64, bin_rows: 20000, max_depth: 5, learning_rate: 0.1,
                      row_share: 1}
          raw_ids: false
          statistics: {pairs: 0}
          recency: {columns: 2, windows: 4}
          learning_rate: 0.2
          column_share: 0.5
    - dcn_v2 with recency:
        model:
          <<: &dcn_v2 {preset: dcn_v2, embedding: {dim: 8}, towers: {explicit: {depth: 2}, implicit: {width: 128}}}
          recency: {columns: 4, windows: 4}
        train: {embedding_l2: 0.02}

    - fm with co-occurrence:
        model: &fm {preset: fm, embedding: {dim: 32}, columns: &few {share: 0.25}, cooccurrence: {pairs: 1, rank: 32}}
        train: {optimizer: {kind: adagrad, learning_rate: 0.15, l2: 1, occurrence_l2: 0.02}, anneal_epochs: 4}
    - fm with all inputs:
        model:
          <<: &inputs {columns: *few, statistics: {pairs: 16}, trends: &trends {columns: 2, pairs: 0}}
          preset: fm
          embedding: {dim: 16}
          statistics: {pairs: 0}
          cooccurrence: {pairs: 3, rank: 8}
        train: {optimizer: {kind: adagrad, learning_rate: 0.03, l2: 10, occurrence_l2: 0.05}, anneal_epochs: 3}
    - lr with all inputs:
        model: {<<: *inputs, preset: lr, cooccurrence: {pairs: 1, rank: 4}}
        train: {optimizer: &for_lr {kind: adagrad, learning_rate: 0.1, l2: 10, occurrence_l2: 0.001}, anneal_epochs: 3}
    - longer fm with co-occurrence:
        model: *fm
        train: {optimizer: {kind: adagrad, learning_rate: 0.15, l2: 1, occurrence_l2: 0.025}, anneal_epochs: 8}
    - gbdt with all inputs:
        model: {<<: [*inputs, *trees], raw_ids: false, cooccurrence: {pairs: 1, rank: 4}, learning_rate: 0.2, column_share: 0.5}
    - lr with pair statistics:
        model: {preset: lr, statistics: {pairs: 32, fresh: true}, trends: *trends}
        train: {optimizer: *for_lr, anneal_epochs: 5}
    - dcn_v2 with pair statistics:
        model: {<<: [*inputs, *dcn_v2]}
        train: {learning_rate: 0.003, embedding_l2: 0.02}
    - gbdt on ids and pair statistics:
        model: {<<: [*inputs, *trees], columns: {share: 0.5}, min_count: 100, column_share: 0.3}
    - gbdt on many pair statistics:
        model: {<<: *trees, raw_ids: false, statistics: {pairs: 128, fresh: true}, max_depth: 4, column_share: 0.15}
    - gbdt on finely binned numbers:
        model: {<<: *trees, min_count: 100, bins: 1024, learning_rate: 0.05, row_share: 0.7, column_share: 0.4}
    - mlp with co-occurrence:
        model:
          columns: *few
          cooccurrence: {pairs: 1, rank: 64}
          embedding: {dim: 32}
          towers: {implicit: {block: mlp, width: 128, depth: 1, dropout: 0.2, batch_norm: false}}
        train: {learning_rate: 0.005, embedding_l2: 1.5e-4, anneal_epochs: 6}
