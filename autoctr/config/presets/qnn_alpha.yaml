description: Khatri-Rao quadratic layers with a self-ensemble loss (Li et al. 2025)
model:
  towers:
    explicit: {block: qnn, heads: 2}
  loss: {kind: self_ensemble}
