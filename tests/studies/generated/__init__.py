"""Correct models composed at random, and checks of data drawn from each."""
