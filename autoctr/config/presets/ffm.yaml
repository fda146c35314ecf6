description: FM with a vector for each other field (Juan et al. 2016)
model:
  embedding: null
  towers:
    linear: linear
    explicit: {block: ffm}
