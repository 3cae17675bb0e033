"""Binary files of samples: raw, NumPy, WAV and images."""
