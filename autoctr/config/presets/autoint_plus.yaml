description: Self-attention between fields beside an MLP (Song et al. 2019)
model:
  towers:
    explicit: {block: autoint}
    implicit: {block: mlp}
