description: Cross layers of mixed low-rank experts feeding an MLP (Wang et al. 2021)
model:
  towers:
    stack:
      - {block: cross, weight: {kind: mixture}}
      - {block: mlp}
