"""The Processing provider: one algorithm for each job."""
