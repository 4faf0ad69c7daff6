"""Grid search by successive halving."""
