"""From scores and measurements to tidy tables. No model is run here."""
