description: XGBoost's leaves, one-hot, into a logistic regression (He et al. 2014)
model: {kind: gbdt_lr, rounds: 200, max_depth: 4, learning_rate: 0.1}
