# Boosted trees, alone or feeding a logistic regression. dcn_family.yaml explains the language.
version: 1

model:
  cooccurrence:   # drawn only with two id columns
    one_of:
      absent: null
      wide: {pairs: 1, rank: {choice: [16, 32, 64]}}
      many: {pairs: {choice: [3, 8]}, rank: {choice: [4, 8]}}
  trends:   # drawn only under a split by time
    one_of:
      absent: null
      present: {columns: {choice: [2, 4]}, pairs: {choice: [0, 2, 6]}}
  max_depth: {int: [2, 10]}
  learning_rate: {float: [0.02, 0.3], log: true}
  min_child_weight: {float: [0.5, 100], log: true}
  l2: {float: [0.1, 1000], log: true}
  row_share: {float: [0.5, 1]}
  column_share: {float: [0.2, 1]}
  min_count: {int: [1, 300], log: true}   # trees overfit rare ids quickly
  one_of:
    gbdt: {kind: gbdt}
    gbdt_lr: {kind: gbdt_lr, rounds: 200, lr_c: {float: [1e-4, 1], log: true}}

train:
  half_life:   # drawn only under a split by time
    one_of: {absent: null, present: {float: [0.1, 2], log: true}}
  listwise: {choice: [0, 0.2, 0.8]}   # drawn only for a log with requests

search:
  baselines: [lr]
  start_from: [{gbdt: {model: {preset: gbdt, trends: {}}}}, gbdt_lr]
