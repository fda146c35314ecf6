description: Self-attention and MLP streams joined by Brokers (Yang et al. 2023)
model:
  embedding: {dim: 10}
  towers:
    coupled:
      block: coupled
      explicit: {kind: attention}
      depth: 3
      fusion: concat
      router: {kind: broker, experts: 4}
