description: DCNv3's linear cross network alone (Li et al. 2024)
model:
  towers:
    explicit: {block: cross, weight: {kind: half}, crossing: linear, dropout: 0.1}
