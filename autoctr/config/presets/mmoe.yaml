description: Expert MLPs that each label mixes with its own gate (Ma et al. 2018)
model:
  towers:
    implicit: {block: mlp, width: 64}
  outcomes:
    sharing: mmoe
    tower: {block: mlp, width: 32, depth: 1}
