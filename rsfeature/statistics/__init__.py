"""Class moments, regularisation and separability."""
