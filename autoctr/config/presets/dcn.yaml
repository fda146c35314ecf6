description: Vector cross layers beside an MLP (Wang et al. 2017)
model:
  towers:
    explicit: {block: cross, weight: {kind: vector}}
    implicit: {block: mlp}
