"""Finds the bands and their scaling in products as providers deliver them."""
