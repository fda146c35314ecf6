description: XGBoost on click statistics and the commonest categories; a search's `gbdt` baseline
model:
  kind: gbdt
  statistics: {pairs: 16}
  min_count: 100
  max_categories: 32
  max_depth: 5
  learning_rate: 0.1
  column_share: 0.3
  bins: 64
