description: Two stacks of quadratic layers that learn from their mean (Zhu et al. 2023)
model:
  towers:
    explicit:
      - {block: field_gate}
      - {block: final}
    implicit: {block: final}
  head: {kind: mean_logit}
  loss: {kind: distill}
