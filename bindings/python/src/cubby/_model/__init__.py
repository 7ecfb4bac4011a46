"""`solve`, and the compilation of its models."""
