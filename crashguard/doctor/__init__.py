"""The environment's check-up."""
