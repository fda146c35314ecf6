description: FM with a weight for each pair of fields (Pan et al. 2018)
model:
  towers:
    linear: linear
    explicit: {block: fwfm}
