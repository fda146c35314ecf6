description: A linear model, which alone sees data.crosses, beside an MLP (Cheng et al. 2016)
model:
  embedding: {skip_crosses: true}
  towers:
    linear: linear
    implicit: {block: mlp}
