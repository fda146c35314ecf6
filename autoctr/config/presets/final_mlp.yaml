description: Two gated MLPs joined by a bilinear head (Mao et al. 2023)
model:
  towers:
    explicit:
      - {block: context_gate}
      - {block: mlp}
    implicit:
      - {block: context_gate}
      - {block: mlp, width: 128}
  head: {kind: bilinear, chunks: 4}
