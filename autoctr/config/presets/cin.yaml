description: xDeepFM's compressed interaction network without the MLP (Lian et al. 2018)
model:
  towers:
    linear: linear
    explicit: {block: cin}
