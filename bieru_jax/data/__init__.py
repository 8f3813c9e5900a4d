"""From files to conversations, and from conversations to batches."""
