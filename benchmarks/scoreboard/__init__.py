"""The tasks of score.py, and the systems that it scores."""
