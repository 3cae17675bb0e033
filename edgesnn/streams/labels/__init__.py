"""Label tables, which label intervals of another source."""
