description: An MLP with gates on its embeddings and hidden layers (Huang et al. 2020)
model:
  towers:
    stack:
      - {block: embedding_gate}
      - {block: mlp, hidden_gate: true}
