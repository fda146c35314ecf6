description: One MLP for all labels, under a small tower for each (Caruana 1997)
model:
  towers:
    implicit: {block: mlp}
  outcomes:
    sharing: bottom
    tower: {block: mlp, width: 32, depth: 1}
