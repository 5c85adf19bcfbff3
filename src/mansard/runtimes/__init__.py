"""Running models: OpenVINO on a CPU, PyTorch on a GPU, and conversion between them."""
