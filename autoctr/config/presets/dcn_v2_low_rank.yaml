description: Low-rank cross layers beside an MLP (Wang et al. 2021)
model:
  towers:
    explicit: {block: cross, weight: {kind: low_rank}}
    implicit: {block: mlp}
