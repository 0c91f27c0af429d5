"""Each kind of input that `write` takes, as serialized records."""
