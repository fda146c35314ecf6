description: Cross and MLP streams with bridges and field regulation (Chen et al. 2021)
model:
  towers:
    coupled:
      block: coupled
      explicit: {weight: {kind: vector}}
      fusion: hadamard
      fuse_last: true
      router: {kind: regulation}
      batch_norm: false
