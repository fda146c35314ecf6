description: Self-attention between fields (Song et al. 2019)
model:
  towers:
    explicit: {block: autoint}
