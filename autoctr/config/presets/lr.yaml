description: Logistic regression, one weight per value
model:
  embedding: null
  towers:
    linear: linear
train: {learning_rate: 0.01, embedding_l2: 1e-4}
