"""A bundle as files that any language can score: ONNX graphs, XGBoost models and JSON encoders."""
