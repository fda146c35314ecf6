description: Convolution and k-max pooling along the fields (Liu et al. 2015)
model:
  embedding: {dim: 8}
  towers:
    explicit: {block: ccpm}
