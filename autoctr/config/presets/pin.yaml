description: A small network for each pair of fields, feeding an MLP (Qu et al. 2018)
model:
  towers:
    stack:
      - {block: pin}
      - {block: mlp}
