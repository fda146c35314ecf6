description: An MLP, with each history weighed by attention to the candidate (Zhou et al. 2018)
model:
  embedding: {history: {kind: din}}
  towers:
    implicit: {block: mlp}
