"""Bundled networks, their architectures and the code that trains them."""
