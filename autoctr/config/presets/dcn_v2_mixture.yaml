description: Cross layers of mixed low-rank experts beside an MLP (Wang et al. 2021)
model:
  towers:
    explicit: {block: cross, weight: {kind: mixture}}
    implicit: {block: mlp}
