"""Parameters, validation and fitted attributes. The only layer that imports scikit-learn."""
