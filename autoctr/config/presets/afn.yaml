description: Products of fields with learned powers, feeding an MLP (Cheng et al. 2020)
model:
  towers:
    explicit:
      - {block: afn}
      - {block: mlp}
