description: An MLP on the embeddings and both kinds of product (Qu et al. 2016)
model:
  towers:
    stack:
      - block: concat
        branches: [identity, inner_product, outer_product]
      - {block: mlp}
