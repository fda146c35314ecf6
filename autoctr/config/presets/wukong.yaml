description: Stacked factorisation machines feeding an MLP (Zhang et al. 2024)
model:
  towers:
    stack:
      - {block: wukong}
      - {block: mlp}
