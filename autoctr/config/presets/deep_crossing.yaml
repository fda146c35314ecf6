description: Residual units on the concatenated embeddings (Shan et al. 2016)
model:
  towers:
    implicit: {block: residual}
