"""Spiking sensor models that keep learning on the device."""
