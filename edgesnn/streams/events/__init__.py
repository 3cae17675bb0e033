"""Event cameras' files, as frames of counts [polarity, y, x]."""
