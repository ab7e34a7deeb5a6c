"""Start-up, test runners, notebooks, clusters and bug trackers."""
