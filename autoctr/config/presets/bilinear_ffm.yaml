description: FM through FiBiNET's bilinear layer (Huang et al. 2019)
model:
  towers:
    linear: linear
    explicit: {block: bilinear, matrices: per_field}
