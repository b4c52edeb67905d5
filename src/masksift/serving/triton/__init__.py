"""The Triton server, and the code that runs inside it."""
