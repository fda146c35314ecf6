description: An MLP, with each history read by a GRU and an attention-gated GRU (Zhou et al. 2019)
model:
  embedding: {history: {kind: dien}}
  towers:
    implicit: {block: mlp}
