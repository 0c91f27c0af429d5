"""All guessing. A guess may write a plan, and only a plan may read data."""
