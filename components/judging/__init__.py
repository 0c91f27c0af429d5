"""Decides whether a trained model is fit to push."""
