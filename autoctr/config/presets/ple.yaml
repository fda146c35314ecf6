description: Shared experts and each label's own, gated over two levels (Tang et al. 2020)
model:
  towers:
    implicit: {block: mlp, width: 64, depth: 1}
  outcomes:
    sharing: {kind: ple, levels: 2}
    tower: {block: mlp, width: 32, depth: 1}
