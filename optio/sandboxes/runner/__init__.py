"""A sandbox's main process. It uses only the standard library of Python 3.9, and travels as a zip."""
