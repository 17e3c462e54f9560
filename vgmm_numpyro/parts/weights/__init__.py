"""Kinds of weights, one to a file."""
