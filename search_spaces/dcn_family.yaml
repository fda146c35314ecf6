# The DCN family: DCN, DCNv2, GDCN, EDCN, DCNv3, ME-DCN, QNN-α, and hybrids of them that no paper has.
#
# A space is a config in which any value under `model` or `train` may be left to the search:
#
#   {choice: [8, 16]}                   one of these values
#   {int: [1, 4]}                       a whole number, both ends included; takes `step` or `log: true`
#   {float: [1e-4, 1e-2], log: true}    a real number; takes `step` or `log: true`
#   one_of: {a: ..., b: ...}            named branches; a branch's contents are drawn only when it is
#
# Keys that are left out keep their defaults. Each parameter is named by its path, branches included, such
# as model.twin.loss.fixed.weight. The dashboard shows those names and `--set` takes them.
# `autoctr space dcn_family` checks this file, lists its parameters and shows samples.
version: 1

# `define` only holds YAML anchors (&name), for use further down (*name).
define:
  dropout: &dropout {float: [0, 0.5]}

  # Linear crossing multiplies by the first input, so each layer adds one to the order of interaction.
  # Exponential crossing multiplies by the current one, so each layer doubles it.
  crossing: &crossing {choice: [linear, exponential]}

  # DCNv3's half-width weight. A masked copy of its output fills the other half.
  half: &half
    kind: half
    mask: {choice: [none, self, self_no_norm, bernoulli, top_k]}

  weight: &weight
    one_of:
      vector: {kind: vector}                                # DCN
      full: {kind: full}                                    # DCNv2
      low_rank: {kind: low_rank, rank: {choice: [8, 32]}}   # `rank` is drawn only in this branch
      mixture: {kind: mixture, experts: {int: [2, 5]}}
      gated: {kind: gated}                                  # GDCN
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
  # Keys beside a `one_of` apply to all its branches.
  embedding:
    dim: {choice: [4, 8, 16, 32, 64]}
  features:
    numeric: {choice: [piecewise_linear, quantile_buckets, log_buckets, scaled]}
    min_count: {choice: [1, 5, 20]}   # rarer values share one slot

  one_of:
    # Towers read the embeddings side by side. A null tower is left out.
    parallel:
      towers:
        explicit: *cross
        implicit:
          one_of: {mlp: *mlp, absent: null}

    # A list is a chain: each block feeds the next.
    stacked:
      towers:
        stack: [*cross, *mlp]

    # No crossing at all, to show what crossing adds.
    mlp_only:
      towers:
        implicit: *mlp

    # DCNv3: two cross stacks whose predictions are averaged, each with a loss of its own.
    twin:
      towers:
        ecn: {block: cross, weight: *half, crossing: exponential, depth: {int: [1, 4]}, dropout: *dropout}
        lcn: {block: cross, weight: *half, crossing: linear, depth: {int: [1, 5]}, dropout: *dropout}
      head: {choice: [mean_logit, mean_probability]}   # the authors' code; their paper
      loss:
        one_of:
          none: {kind: none}
          fixed: {kind: fixed, weight: {float: [0.01, 1], log: true}}
          adaptive: {kind: adaptive, detach: {choice: [false, true]}}   # Tri-BCE
          self_ensemble: {kind: self_ensemble}                          # QNN-α's

    # QNN-α: one stack, in which each unit is multiplied by several rectified projections of them all.
    quadratic:
      towers:
        explicit:
          block: qnn
          depth: {int: [1, 3]}
          expansion: {choice: [1, 2, 4]}
          heads: {choice: [1, 2, 4]}
          dropout: {float: [0.05, 0.3]}
      loss: {choice: [none, self_ensemble]}   # two passes with different dropout learn from their mean

    # ME-DCN and EDCN: a cross stream and an MLP stream that are fused after every layer.
    coupled:
      embedding:
        dim: {choice: [4, 10]}   # a branch overrides the shared key; a Broker's cost grows with its square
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
  half_life:   # drawn only under a split by time
    one_of: {absent: null, present: {float: [0.1, 2], log: true}}
  listwise: {choice: [0, 0.2, 0.8]}   # drawn only for a log with requests
  learning_rate: {float: [5e-4, 3e-2], log: true}
  batch_size: {choice: [256, 512, 1024, 2048, 4096]}
  embedding_l2: {float: [1e-8, 0.2], log: true}   # moves AUC more than most of the architecture does
  average: 0.5                                    # validate averaged weights, so pruning spares slow starters
  anneal_epochs: {int: [1, 40], log: true}        # the rate falls to zero over so many epochs, so short runs finish
  decay: 1                                        # and it falls in no other way
  patience: 4

search:
  baselines: [lr, gbdt, gbdt_lr]   # trained once, for comparison
  cover: 0.7                       # until this share of the budget is spent, untried options come first

  # The first trials: presets by name, or named configs. Each must lie inside the space.
  # These are small, and the search grows them where that pays.
  start_from:
    - dcn_v2:
        model: {preset: dcn_v2, embedding: {dim: 8}, towers: &small {explicit: {depth: 2}, implicit: {width: 64}}}
        train: &quick {learning_rate: 0.02, embedding_l2: 1e-3}
    - dcn:
        model: {preset: dcn, embedding: {dim: 16}, towers: *small}
        train: {learning_rate: 0.02, embedding_l2: 1e-4}
    - dcn_v3:
        model: {preset: dcn_v3, embedding: {dim: 8}, towers: {ecn: {depth: 2}, lcn: {depth: 2}}}
        train: *quick
    - qnn_alpha:
        model: {preset: qnn_alpha, embedding: {dim: 8}, towers: {explicit: {depth: 1}}}
        train: *quick
    - me_dcn:
        model: {preset: me_dcn, embedding: {dim: 4}, towers: {coupled: {depth: 2}}}
        train: *quick
