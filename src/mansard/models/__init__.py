"""The model folder, and the bundled models."""
