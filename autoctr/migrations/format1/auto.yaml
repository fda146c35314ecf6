# `auto` as the first release shipped it. The studies that began with it resume with it.
version: 1
define:
  dropout: &dropout {float: [0, 0.5]}
  mlp: &mlp {block: mlp, width: {choice: [64, 128, 256, 400]}, depth: {int: [1, 3]}, dropout: *dropout}
  half: &half {block: cross, weight: half, depth: {int: [1, 4]}, dropout: *dropout}
  cin: &cin {block: cin, width: {choice: [8, 16, 32]}, depth: {int: [1, 3]}}
  statistics: &statistics {pairs: {choice: [0, 16, 32, 64, 128]}}
  maybe_statistics: &maybe_statistics
    one_of: {absent: null, present: *statistics}
model:
  embedding:
    dim: {choice: [4, 8, 16, 32]}
  features:
    numeric: {choice: [piecewise_linear, quantile_buckets, log_buckets]}
    min_count: {choice: [1, 5, 20]}
  one_of:
    trees:
      kind: gbdt
      rounds: 3000
      patience: 50
      learning_rate: {float: [0.02, 0.2], log: true}
      max_depth: {int: [2, 10]}
      min_child_weight: {float: [0.5, 100], log: true}
      l2: {float: [0.1, 1000], log: true}
      column_share: {float: [0.1, 1], log: true}
      bins: 64
      one_of:
        statistics: {statistics: *statistics, raw_ids: false}
        ids: {statistics: *maybe_statistics, min_count: {int: [1, 300], log: true}}
    linear:
      statistics: *maybe_statistics
      embedding: null
      towers: {linear: linear}
    shallow:
      statistics: *maybe_statistics
      towers:
        linear: linear
        explicit:
          one_of:
            pairs: {block: {choice: [fm, fwfm, fmfm]}}
            cin: *cin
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
train:
  learning_rate: {float: [1e-3, 1e-2], log: true}
  batch_size: {choice: [256, 512, 1024, 2048, 4096]}
  embedding_l2: {float: [1e-6, 0.2], log: true}
  average: 0.5
search:
  start_from:
    - lr with pair statistics:
        model: {preset: lr, statistics: {pairs: 32}}
        train: {embedding_l2: 1e-3}
    - gbdt on pair statistics:
        model:
          <<: &trees {kind: gbdt, rounds: 3000, patience: 50, bins: 64, raw_ids: false}
          statistics: {pairs: 128}
          max_depth: 4
          column_share: 0.15
    - cin:
        model: {preset: cin, embedding: {dim: 8}}
        train: {embedding_l2: 1e-3, learning_rate: 0.01}
    - dcn_v2 with pair statistics:
        model: {preset: dcn_v2, embedding: {dim: 8}, statistics: {pairs: 32}}
        train: {embedding_l2: 0.02}
    - deeper gbdt on pair statistics:
        model: {<<: *trees, statistics: {pairs: 64}, max_depth: 7, column_share: 0.3}
    - dcn_v2:
        model: {preset: dcn_v2, embedding: {dim: 8}}
        train: {embedding_l2: 0.02}
