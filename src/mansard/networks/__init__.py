"""PyTorch modules, named after the parts of their papers."""
