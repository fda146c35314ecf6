description: An MLP on the embeddings and their inner products (Qu et al. 2016)
model:
  towers:
    stack:
      - block: concat
        branches: [identity, inner_product]
      - {block: mlp}
