"""Model training: band screening, cross-validation, model selection, calibration and the final fit."""
