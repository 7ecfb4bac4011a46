"""Sums, transposes and products of sparse matrices, and plans for fixed patterns."""
