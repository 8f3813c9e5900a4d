"""Text to utterance vectors."""
