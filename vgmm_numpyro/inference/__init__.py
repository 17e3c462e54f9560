"""Fitting a model. It sees the parts only through their interfaces."""
