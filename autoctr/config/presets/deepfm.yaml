description: FM beside an MLP, on shared embeddings (Guo et al. 2017)
model:
  towers:
    linear: linear
    explicit: {block: fm}
    implicit: {block: mlp}
