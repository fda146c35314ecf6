description: A tanh MLP on the weights of a pretrained FM (Zhang et al. 2016)
model:
  pretrain: fm
  towers:
    stack:
      - block: concat
        branches: [{block: linear, output: terms}, identity]
      - {block: mlp, activation: tanh, batch_norm: false}
