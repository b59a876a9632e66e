"""From the statistics of exchangeable data sets to p-values."""
