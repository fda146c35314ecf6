version: 3
data:
  columns:
    tags:
      kind: multi
    query:
      kind: categorical
      hash_buckets: 7
  crosses:
    site_by_hour:
    - site
    - shown.hour
  histories:
    seen:
      user: user
      item: item
      length: 3
  fingerprint: ab092bd1c07c6e18
  plan:
    columns:
      shown: time
      user: categorical
      item: categorical
      site: categorical
      tags:
        kind: multi
        separator: '|'
      price: numeric
    rows:
      split: time
      time: shown
      untimed: placed
      stale: true
  seed: 0
model:
  kind: gbdt
  statistics: null
  recency: null
  raw_ids: true
  min_count: 5
  max_categories: 10000
  rounds: 4
  patience: 30
  max_depth: 3
  learning_rate: 0.3
  min_child_weight: 1.0
  l2: 10.0
  row_share: 0.8
  column_share: 0.6
  max_rows: 2000000
  bins: 256
  bin_rows: null
train:
  listwise: 0.0
  stop_on: auc
  calibrate: true
  sample_rows: null
  half_life: null
  seed: 0
  threads: 2
  device: auto
