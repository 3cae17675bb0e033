"""The spiking network, and its forward pass."""
