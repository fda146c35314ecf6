# The default: models that are cheap to train and unlike each other, since no one family wins on every log.
# dcn_family.yaml explains the language.
version: 1

define:
  dropout: &dropout {float: [0, 0.5]}
  mlp: &mlp {block: mlp, width: {choice: [64, 128, 256, 400]}, depth: {int: [1, 3]}, dropout: *dropout}
  half: &half {block: cross, weight: half, depth: {int: [1, 4]}, dropout: *dropout}

model:
  # Keys that trees do not have reach only the networks.
  embedding:
    dim: {choice: [4, 8, 16, 32]}
  features:
    numeric: {choice: [piecewise_linear, quantile_buckets, log_buckets]}
    min_count: {choice: [1, 5, 20]}

  one_of:
    shallow:
      towers:
        linear: linear
        explicit: {block: {choice: [fm, fwfm, fmfm]}}

    deep:
      towers:
        linear:
          one_of: {absent: null, present: linear}
        explicit:
          one_of:
            absent: null
            fm: {block: fm}
            cross: {block: cross, weight: {choice: [vector, low_rank, full, gated]}, depth: {int: [1, 3]}}
        implicit: *mlp

    dcn_v3:
      embedding:
        dim: {choice: [4, 8, 16]}
      towers:
        ecn: {<<: *half, crossing: exponential}
        lcn: {<<: *half, crossing: linear}
      head: mean_logit
      loss: adaptive

    trees:
      kind: gbdt
      max_depth: {int: [2, 10]}
      min_child_weight: {float: [0.5, 100], log: true}
      l2: {float: [0.1, 1000], log: true}
      column_share: {float: [0.2, 1]}
      min_count: {int: [1, 300], log: true}

# Drawn only for networks.
train:
  learning_rate: {float: [1e-3, 1e-2], log: true}
  batch_size: {choice: [512, 1024, 2048]}
  embedding_l2: {float: [1e-6, 0.2], log: true}

search:
  start_from: [fm, gbdt, deepfm, dcn_v2]
