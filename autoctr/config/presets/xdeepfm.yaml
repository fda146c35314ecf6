description: A compressed interaction network beside an MLP (Lian et al. 2018)
model:
  towers:
    linear: linear
    explicit: {block: cin}
    implicit: {block: mlp}
