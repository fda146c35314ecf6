# `dcn_family` as the first release shipped it. The studies that began with it resume with it.
version: 1
define:
  dropout: &dropout {float: [0, 0.5]}
  crossing: &crossing {choice: [linear, exponential]}
  half: &half
    kind: half
    mask: {choice: [none, self, self_no_norm, bernoulli, top_k]}
  weight: &weight
    one_of:
      vector: {kind: vector}
      full: {kind: full}
      low_rank: {kind: low_rank, rank: {choice: [8, 32]}}
      mixture: {kind: mixture, experts: {int: [2, 5]}}
      gated: {kind: gated}
      half: *half
  cross: &cross
    block: cross
    weight: *weight
    crossing: *crossing
    depth: {int: [1, 4]}
    dropout: {choice: [0, 0.1, 0.2]}
  mlp: &mlp
    block: mlp
    width: {choice: [64, 128, 256, 400]}
    depth: {int: [1, 3]}
    dropout: *dropout
model:
  embedding:
    dim: {choice: [4, 8, 16]}
  features:
    numeric: {choice: [piecewise_linear, quantile_buckets, log_buckets, scaled]}
    min_count: {choice: [1, 5, 20]}
  one_of:
    parallel:
      towers:
        explicit: *cross
        implicit:
          one_of: {mlp: *mlp, absent: null}
    stacked:
      towers:
        stack: [*cross, *mlp]
    mlp_only:
      towers:
        implicit: *mlp
    twin:
      towers:
        ecn: {block: cross, weight: *half, crossing: exponential, depth: {int: [1, 4]}, dropout: *dropout}
        lcn: {block: cross, weight: *half, crossing: linear, depth: {int: [1, 5]}, dropout: *dropout}
      head: {choice: [mean_logit, mean_probability]}
      loss:
        one_of:
          none: {kind: none}
          fixed: {kind: fixed, weight: {float: [0.01, 1], log: true}}
          adaptive: {kind: adaptive, detach: {choice: [false, true]}}
    coupled:
      embedding:
        dim: {choice: [4, 10]}
      towers:
        coupled:
          block: coupled
          explicit: {weight: *weight, crossing: *crossing}
          depth: {int: [2, 4]}
          fusion: {choice: [concat, add, hadamard]}
          dropout: *dropout
          one_of:
            broker:
              router: {kind: broker, experts: {int: [2, 5]}}
              one_of:
                everywhere: {}
                on_embedding: {route_layers: false}
                between_layers: {route_input: false}
            regulation: {router: regulation, fuse_last: true, batch_norm: false}
            no_router: {router: none}
train:
  learning_rate: {float: [5e-4, 1e-2], log: true}
  batch_size: {choice: [256, 512, 1024, 2048]}
  embedding_l2: {float: [1e-8, 0.2], log: true}
  average: 0.5
search:
  baselines: [lr, gbdt, gbdt_lr]
  start_from: [dcn_v2, dcn_v3, dcn, me_dcn]
