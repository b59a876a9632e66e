"""The kernel two-sample and Stein tests."""
