"""What a runtime has learned: as a file, and merged into a new model."""
