"""All guessing. It returns plans with their reasons, and no reader imports it."""
