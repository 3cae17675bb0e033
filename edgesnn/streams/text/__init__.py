"""Text files of samples: tables and JSON."""
