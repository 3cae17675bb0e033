"""The options of a training run, and the published networks that are defined by them."""
