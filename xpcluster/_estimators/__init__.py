"""Parameters, validation and fitted attributes. No layer below imports scikit-learn."""
