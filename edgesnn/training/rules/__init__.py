"""Learning rules, which turn a batch into gradients."""
