"""From a dataset as it was found to finished records, on Beam."""
