description: A gated graph network whose nodes are the fields (Li et al. 2019)
model:
  towers:
    explicit: {block: fignn}
train: {learning_rate: 0.005}
