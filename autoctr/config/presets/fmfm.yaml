description: FM with a matrix for each pair of fields (Sun et al. 2021)
model:
  towers:
    linear: linear
    explicit: {block: fmfm}
