description: The leaves of such trees into a logistic regression; a search's `gbdt_lr` baseline
model:
  kind: gbdt_lr
  statistics: {pairs: 16}
  min_count: 100
  max_categories: 32
  rounds: 200
  max_depth: 4
  learning_rate: 0.1
  column_share: 0.3
  bins: 64
  lr_c: 0.002
