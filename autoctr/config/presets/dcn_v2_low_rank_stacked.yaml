description: Low-rank cross layers beside an MLP (Wang et al. 2021) feeding an MLP (Wang et al. 2021)
model:
  towers:
    stack:
      - {block: cross, weight: {kind: low_rank}}
      - {block: mlp}
