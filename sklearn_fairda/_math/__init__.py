"""Kernels, losses and distances that several families compute alike."""
