description: A hashed weight for every pair of values (Chang et al. 2010)
model:
  embedding: null
  towers:
    linear: linear
    explicit: {block: poly2}
train: {learning_rate: 0.01, embedding_l2: 1e-4}
