description: DCNv3's exponential cross network alone (Li et al. 2024)
model:
  towers:
    explicit: {block: cross, weight: {kind: half}, crossing: exponential, dropout: 0.1}
