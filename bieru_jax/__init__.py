"""Label the emotion of each turn in a conversation."""

__version__ = "0.1.0"
