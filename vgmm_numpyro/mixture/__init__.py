"""The mixture: its prior, posterior, summary and predictive."""
