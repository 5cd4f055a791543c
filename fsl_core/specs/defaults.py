"""The defaults that a command's help and the app's first screen need. It imports nothing, so both stay instant."""

MATCHES = 20  # that a search gives
AUDIT_SIZE = 30
"""About a minute's work. If all are right, the interval starts near 90%."""
PRECISION = 0.95
"""The share of the accepted predictions that must be right, unless another is asked for."""
DEFAULT_ENCODER = "resnet18"
PIXELS = "pixels"
"""The encoder that needs no network."""
