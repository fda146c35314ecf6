description: An MLP on the concatenated embeddings
model:
  towers:
    implicit: {block: mlp}
