# What several labels share, and how their losses are weighed. The data needs them: see docs/data.md.
# dcn_family.yaml explains the language.
version: 1

define:
  statistics: &statistics {pairs: {choice: [0, 16, 32]}}   # of each label
  maybe_statistics: &maybe_statistics
    one_of: {absent: null, present: *statistics}

  network: &network
    statistics: *maybe_statistics
    towers:
      explicit:
        one_of:
          absent: null
          linear: linear
          cross: {block: cross, weight: {choice: [vector, low_rank]}, depth: {int: [1, 3]}}
      implicit:
        block: mlp
        width: {choice: [32, 64, 128, 256]}
        depth: {int: [1, 3]}
        dropout: {float: [0, 0.5]}

  outcomes: &outcomes
    tower:
      one_of:
        absent: null
        mlp: {block: mlp, width: {choice: [16, 32, 64]}, depth: 1}
    chained: {choice: [false, true]}   # drawn only if a label follows another
    weighting:
      one_of:
        fixed: {kind: fixed, later: {float: [0.1, 10], log: true}}
        uncertainty: uncertainty

model:
  embedding:
    dim: {choice: [4, 8, 16, 32]}
  features:
    numeric: {choice: [piecewise_linear, quantile_buckets, log_buckets]}
    min_count: {choice: [1, 5, 20]}
  cooccurrence:   # drawn only with two id columns
    one_of:
      absent: null
      wide: {pairs: 1, rank: {choice: [16, 32, 64]}}
      many: {pairs: {choice: [3, 8]}, rank: {choice: [4, 8]}}
  trends:   # drawn only under a split by time
    one_of:
      absent: null
      present: {columns: {choice: [2, 4]}, pairs: {choice: [0, 2, 6]}}
  recency:   # drawn only with data.recency
    one_of:
      absent: null
      present: {columns: {choice: [1, 2, 4]}, windows: {choice: [2, 3, 4]}}

  one_of:
    plain:
      <<: *network
      outcomes: {<<: *outcomes, sharing: {choice: [bottom, embedding]}}

    experts:
      <<: *network
      outcomes:
        <<: *outcomes
        sharing:
          one_of:
            mmoe: {kind: mmoe, experts: {int: [2, 6]}}
            ple: {kind: ple, shared: {int: [1, 3]}, own: {int: [1, 2]}, levels: {int: [1, 2]}}

    # These three share no weights. They show whether sharing helps, and blend well with the networks.
    linear:
      statistics: *statistics
      embedding: null
      towers: {linear: linear}

    shallow:
      statistics: *maybe_statistics
      towers:
        linear: linear
        explicit: {block: {choice: [fm, fwfm]}}

    trees:
      kind: gbdt
      rounds: 3000
      patience: 30
      learning_rate: {float: [0.03, 0.4], log: true}
      max_depth: {int: [2, 8]}
      min_child_weight: {float: [0.5, 100], log: true}
      column_share: {float: [0.1, 1], log: true}
      bins: 64
      statistics: *statistics
      raw_ids: false

# Drawn only for networks.
train:
  half_life:   # drawn only under a split by time
    one_of: {absent: null, present: {float: [0.1, 2], log: true}}
  listwise: {choice: [0, 0.2, 0.8]}   # drawn only for a log with requests
  learning_rate: {float: [1e-3, 3e-2], log: true}
  batch_size: {choice: [256, 512, 1024, 2048, 4096]}
  embedding_l2: {float: [1e-6, 0.2], log: true}
  average: 0.5
  anneal_epochs: {int: [1, 40], log: true}
  decay: 1
  patience: 4
  optimizer:   # drawn only for the shallow models. With Adam they share their embedding
    one_of:
      adagrad:
        kind: adagrad
        learning_rate: {float: [0.005, 0.5], log: true}
        l2: {float: [0.03, 300], log: true}
        occurrence_l2: {float: [1e-4, 0.3], log: true}
      adam: adam

search:
  start_from:
    - shared bottom:
        model: {preset: shared_bottom, embedding: &small {dim: 8}, towers: {implicit: {width: 128}}}
        train: &quick {learning_rate: 0.005, embedding_l2: 0.003}
    - lr with every label's statistics:
        model: {preset: lr, statistics: {pairs: 16}}
        train: {optimizer: {kind: adagrad, learning_rate: 0.05, l2: 10, occurrence_l2: 0.001}, anneal_epochs: 3}
    - fm for each label:
        model: {preset: fm, embedding: {dim: 8}}
        train: {optimizer: {kind: adagrad, learning_rate: 0.1, l2: 3, occurrence_l2: 0.02}, anneal_epochs: 4}
    - mmoe with statistics:
        model: {preset: mmoe, embedding: *small, statistics: {pairs: 0}, outcomes: {sharing: {experts: 3}}}
        train: {learning_rate: 0.003, embedding_l2: 0.02}
    - gbdt for each label:
        model: {kind: gbdt, rounds: 3000, bins: 64, raw_ids: false, statistics: {pairs: 0}, trends: {},
                max_depth: 5, learning_rate: 0.15, column_share: 0.3}
    - ple with learnt weights:
        model: {preset: ple, embedding: *small, outcomes: {weighting: uncertainty}}
        train: *quick
