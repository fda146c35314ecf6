description: AFN beside an MLP with its own embeddings (Cheng et al. 2020)
model:
  towers:
    explicit:
      - {block: afn}
      - {block: mlp}
    implicit:
      - {block: own_embedding}
      - {block: mlp}
  head: {kind: learned_sum}
