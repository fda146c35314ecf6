# From logistic regression to xDeepFM: a linear term, one block over pairs of fields, and perhaps an MLP.
# dcn_family.yaml explains the language.
version: 1

define:
  mlp: &mlp
    block: mlp
    width: {choice: [64, 128, 256, 400]}
    depth: {int: [1, 3]}
    dropout: {float: [0, 0.5]}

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
  columns:   # a sum over all pairs of fields suffers from weak ones
    one_of: {all: null, some: {share: {choice: [0.25, 0.5]}}}
  embedding:
    dim: {choice: [4, 8, 16, 32, 64]}
  features:
    numeric: {choice: [piecewise_linear, quantile_buckets, log_buckets, scaled]}
    min_count: {choice: [1, 5, 20]}
  towers:
    linear: linear

  one_of:
    # FM, FwFM, FmFM, Bilinear-FFM, AFM and CIN; with the MLP, DeepFM, xDeepFM and their relatives.
    factorised:
      towers:
        explicit:
          one_of:
            fm: {block: fm}
            fwfm: {block: fwfm}
            fmfm: {block: fmfm, kernel: {choice: [full, diagonal]}}
            bilinear:
              block: bilinear
              matrices: {choice: [shared, per_field, per_pair]}
              layer_norm: {choice: [false, true]}
            afm: {block: afm, width: {choice: [8, 16, 32]}}
            cin: {block: cin, width: {choice: [8, 16, 32]}, depth: {int: [1, 3]}}
        implicit:
          one_of: {absent: null, mlp: *mlp}

    nfm:
      towers:
        stack: [{block: fm, output: vector}, *mlp]

    # These two have tables of their own, and read no shared embedding.
    own_table:
      embedding: null
      towers:
        explicit:
          one_of:
            ffm: {block: ffm, dim: {choice: [2, 4, 8, 16]}}
            poly2: {block: poly2}

train:
  half_life:   # drawn only under a split by time
    one_of: {absent: null, present: {float: [0.1, 2], log: true}}
  listwise: {choice: [0, 0.2, 0.8]}   # drawn only for a log with requests
  learning_rate: {float: [5e-4, 2e-2], log: true}
  batch_size: {choice: [256, 512, 1024, 2048, 4096]}
  embedding_l2: {float: [1e-8, 0.2], log: true}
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
  start_from:
    - fm: {model: fm, train: {optimizer: adagrad, anneal_epochs: 6}}
    - fwfm: {model: fwfm, train: {optimizer: adagrad, anneal_epochs: 6}}
    - deepfm: {model: deepfm, train: &quick {learning_rate: 0.01, embedding_l2: 1e-3}}
    - xdeepfm: {model: xdeepfm, train: *quick}
