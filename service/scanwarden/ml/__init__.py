"""Statistical models, neural network helpers, and the model file format."""
