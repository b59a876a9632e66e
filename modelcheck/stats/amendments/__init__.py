"""Small changes to a fitted model, estimated on the data's normal scores alone.

They put every kind of misfit in one currency, the log-likelihood gained, and show which misfits
vanish once another is mended. No p-value depends on them.
"""
