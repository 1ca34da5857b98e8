"""Plots and widgets. Each widget's picture comes from a plain function, which tests can call."""
