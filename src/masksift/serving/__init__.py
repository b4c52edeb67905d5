"""The model repository and the gRPC client."""
