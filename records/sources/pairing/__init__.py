"""Which files belong together: by their names, or by a reference in an annotation."""
