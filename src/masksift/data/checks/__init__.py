"""The Great Expectations suite that the data is held to."""
