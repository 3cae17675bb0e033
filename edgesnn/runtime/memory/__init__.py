"""Every buffer that a model needs: planned from the model alone, and allocated once."""
