description: Interactions of learned order, as products of complex numbers (Tian et al. 2023)
model:
  towers:
    explicit: {block: euler}
