"""The graph ops that turn a file into pixels of one size."""
