description: Linear and exponential crossing with Self-Mask and Tri-BCE (Li et al. 2024)
model:
  towers:
    ecn: {block: cross, weight: {kind: half}, crossing: exponential, depth: 3, dropout: 0.1}
    lcn: {block: cross, weight: {kind: half}, crossing: linear, depth: 4, dropout: 0.1}
  head: {kind: mean_logit}
  loss: {kind: adaptive}
