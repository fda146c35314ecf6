model: lr
train: {epochs: 2, batch_size: 64, precision: float32, learning_rate: {float: [0.01, 0.05]}}
search: {baselines: [], seeds: 1}
