description: Inner products of all pairs of embeddings (Rendle 2010)
model:
  towers:
    linear: linear
    explicit: {block: fm}
