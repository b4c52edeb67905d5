"""The model card, the ONNX session and `Predictor`. Nothing here imports torch."""
