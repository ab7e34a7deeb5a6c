"""The folder that `crashguard run` puts on PYTHONPATH for an environment without crashguard."""
