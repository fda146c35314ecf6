description: An MLP for each label, with a later outcome's chance as a product (Ma et al. 2018)
model:
  towers:
    implicit: {block: mlp, width: 128}
  outcomes:
    sharing: embedding
    chained: true
