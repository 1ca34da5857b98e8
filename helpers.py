"""The notebooks' one import."""
