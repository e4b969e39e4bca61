"""A review's state and edits, without any widget."""
