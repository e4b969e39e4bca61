"""Icons, styles and model chains."""
