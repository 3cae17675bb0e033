"""Spiking layers and networks as PyTorch modules. Only `b_matrix` needs no PyTorch."""
