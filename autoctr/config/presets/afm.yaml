description: FM with attention over the pairs (Xiao et al. 2017)
model:
  towers:
    linear: linear
    explicit: {block: afm}
