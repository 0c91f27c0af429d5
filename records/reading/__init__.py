"""Finding, reading, checking and showing records."""
