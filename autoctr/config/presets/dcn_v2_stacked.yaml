description: Full-matrix cross layers feeding an MLP (Wang et al. 2021)
model:
  towers:
    stack:
      - {block: cross, weight: {kind: full}}
      - {block: mlp}
