"""The review dock's widgets."""
