"""The layouts in which people keep datasets."""
