"""What users call: `fit`, and the `Fit` that it returns."""
