"""The only code that knows PyMC graphs, Bambi and the layout of a fit."""
