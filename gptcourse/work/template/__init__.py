"""The fixed pieces of an exported repository. They are read as text, and never imported."""
