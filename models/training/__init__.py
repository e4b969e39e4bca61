"""The seeded recipe behind the bundled weights: `python -m tarnmap.models.training`."""
