description: XGBoost with native categories
model: {kind: gbdt}
