description: An MLP on the summed pairwise products (He and Chua 2017)
model:
  towers:
    linear: linear
    stack:
      - {block: fm, output: vector}
      - {block: mlp, batch_norm: false}
