description: Gated cross layers beside an MLP (Wang et al. 2023)
model:
  towers:
    explicit: {block: cross, weight: {kind: gated}}
    implicit: {block: mlp}
