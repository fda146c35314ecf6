description: An MLP on bilinear products of plain and reweighted fields (Huang et al. 2019)
model:
  embedding: {dim: 10}
  towers:
    linear: linear
    stack:
      - block: concat
        branches:
          - {block: bilinear, output: vectors}
          - [{block: senet}, {block: bilinear, output: vectors}]
      - {block: mlp}
