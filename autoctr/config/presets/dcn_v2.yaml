description: Full-matrix cross layers beside an MLP (Wang et al. 2021)
model:
  towers:
    explicit: {block: cross, weight: {kind: full}}
    implicit: {block: mlp}
