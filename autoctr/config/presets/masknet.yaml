description: Instance-guided mask blocks in series (Wang et al. 2021)
model:
  towers:
    explicit: {block: masknet, arrangement: serial}
