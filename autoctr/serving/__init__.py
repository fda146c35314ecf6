"""A bundle as files that any language can score: ONNX graphs, XGBoost models and JSON encoders."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # onnxruntime reads this once, when it is first imported
