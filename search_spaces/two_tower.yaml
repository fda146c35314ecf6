# Any explicit block with any implicit one, under any head, or fused layer by layer.
# dcn_family.yaml explains the language.
version: 1

define:
  dropout: &dropout {float: [0, 0.5]}
  width: &width {choice: [64, 128, 256, 400]}
  crossing: &crossing {choice: [linear, exponential]}
  weight: &weight {choice: [vector, full, low_rank, mixture, gated, half]}

  # Blocks that give a vector, which every head can use.
  explicit_vectors: &explicit_vectors
    cross: {block: cross, weight: *weight, crossing: *crossing, depth: {int: [1, 4]}}
    bi_interaction: {block: fm, output: vector}
    inner_product: {block: inner_product}
    outer_product: {block: outer_product, kernel: {choice: [full, diagonal, scalar]}}
    bilinear: {block: bilinear, output: vectors, matrices: {choice: [shared, per_field, per_pair]}}
    pin: {block: pin}
    cin: {block: cin, width: {choice: [8, 16, 32]}, depth: {int: [1, 3]}}
    ccpm: {block: ccpm}
    autoint: {block: autoint, depth: {int: [1, 3]}}
    afn: {block: afn, neurons: {choice: [16, 32, 64]}}
    euler: {block: euler}
    wukong: {block: wukong, depth: {int: [1, 3]}}

  implicit: &implicit
    one_of:
      mlp: {block: mlp, width: *width, depth: {int: [1, 3]}, dropout: *dropout}
      gated_mlp:
        - one_of: {senet: senet, embedding_gate: embedding_gate, context_gate: context_gate}
        - {block: mlp, width: *width, depth: {int: [1, 3]}, dropout: *dropout}
      residual: {block: residual, depth: {int: [1, 3]}, dropout: *dropout}
      masknet: {block: masknet, arrangement: {choice: [serial, parallel]}, dropout: *dropout}
      final: {block: final, width: *width, depth: {int: [1, 3]}, dropout: *dropout}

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
  embedding:
    dim: {choice: [4, 8, 16]}
  features:
    numeric: {choice: [piecewise_linear, quantile_buckets, log_buckets, scaled]}
    min_count: {choice: [1, 5, 20]}

  one_of:
    # Each tower gives a logit, and the head joins the two.
    logits:
      towers:
        explicit:
          one_of:
            <<: *explicit_vectors
            fm: {block: fm}
            fwfm: {block: fwfm}
            fmfm: {block: fmfm}
            afm: {block: afm}
            fignn: {block: fignn}
            ffm: {block: ffm}
            poly2: {block: poly2}
        implicit: *implicit
      one_of:
        added:
          head: {choice: [sum, learned_sum]}
        averaged:
          head: {choice: [mean_logit, mean_probability]}
          loss: {choice: [none, fixed, adaptive, distill]}

    # FinalMLP's head multiplies the two towers' vectors.
    bilinear:
      towers:
        explicit: {one_of: *explicit_vectors}
        implicit: *implicit
      head: bilinear

    # The two streams are fused after every layer.
    fused:
      towers:
        coupled:
          block: coupled
          explicit:
            one_of:
              cross: {weight: *weight, crossing: *crossing}
              attention: {kind: attention}
          depth: {int: [2, 3]}
          fusion: {choice: [concat, add, hadamard, attention]}
          router: {choice: [none, broker, regulation]}
          dropout: *dropout

train:
  half_life:   # drawn only under a split by time
    one_of: {absent: null, present: {float: [0.1, 2], log: true}}
  listwise: {choice: [0, 0.2, 0.8]}   # drawn only for a log with requests
  learning_rate: {float: [5e-4, 3e-2], log: true}
  batch_size: {choice: [256, 512, 1024, 2048, 4096]}
  embedding_l2: {float: [1e-8, 0.2], log: true}
  average: 0.5
  anneal_epochs: {int: [1, 40], log: true}
  decay: 1
  patience: 4

search:
  start_from:
    - dcn_v2: {model: dcn_v2, train: &quick {learning_rate: 0.01, embedding_l2: 1e-3}}
    - gdcn: {model: gdcn, train: *quick}
    - autoint_plus: {model: autoint_plus, train: *quick}
