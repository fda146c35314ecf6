description: Low-rank cross layers feeding an MLP (Wang et al. 2021)
model:
  towers:
    stack:
      - {block: cross, weight: {kind: low_rank}}
      - {block: mlp}
