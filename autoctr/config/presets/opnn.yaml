description: An MLP on the embeddings and their kernel products (Qu et al. 2016)
model:
  towers:
    stack:
      - block: concat
        branches: [identity, outer_product]
      - {block: mlp}
