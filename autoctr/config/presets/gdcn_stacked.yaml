description: Gated cross layers feeding an MLP (Wang et al. 2023)
model:
  towers:
    stack:
      - {block: cross, weight: {kind: gated}}
      - {block: mlp}
