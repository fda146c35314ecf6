# `fm_family` as the first release shipped it. The studies that began with it resume with it.
version: 1
define:
  mlp: &mlp
    block: mlp
    width: {choice: [64, 128, 256, 400]}
    depth: {int: [1, 3]}
    dropout: {float: [0, 0.5]}
model:
  embedding:
    dim: {choice: [4, 8, 16, 32]}
  features:
    numeric: {choice: [piecewise_linear, quantile_buckets, log_buckets, scaled]}
    min_count: {choice: [1, 5, 20]}
  towers:
    linear: linear
  one_of:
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
    own_table:
      embedding: null
      towers:
        explicit:
          one_of:
            ffm: {block: ffm, dim: {choice: [2, 4, 8]}}
            poly2: {block: poly2}
train:
  learning_rate: {float: [5e-4, 2e-2], log: true}
  batch_size: {choice: [256, 512, 1024, 2048]}
  embedding_l2: {float: [1e-8, 0.2], log: true}
  average: 0.5
search:
  start_from: [fm, deepfm, fwfm, xdeepfm]
