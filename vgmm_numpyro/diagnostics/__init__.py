"""Checks on a finished fit."""
