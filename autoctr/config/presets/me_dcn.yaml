description: Mixture cross and MLP streams joined by Brokers (Yang et al. 2023)
model:
  embedding: {dim: 10}
  towers:
    coupled:
      block: coupled
      explicit: {weight: {kind: mixture}}
      depth: 4
      fusion: concat
      router: {kind: broker, experts: 4}
