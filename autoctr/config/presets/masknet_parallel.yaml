description: Instance-guided mask blocks side by side, feeding an MLP (Wang et al. 2021)
model:
  towers:
    stack:
      - {block: masknet, arrangement: parallel}
      - {block: mlp}
