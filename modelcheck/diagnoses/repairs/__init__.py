"""The change that would mend a finding, as text to paste: for a formula, or for a PyMC model."""
