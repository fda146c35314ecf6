version: 3
model:
  preset: dcn_v2
  embedding: {dim: {choice: [2, 4]}}
  towers:
    explicit: {depth: {int: [1, 3]}}
    implicit: {width: 8, depth: 1}
train:
  epochs: 1
  learning_rate: {float: [1e-3, 0.05], log: true}
search: {baselines: []}
