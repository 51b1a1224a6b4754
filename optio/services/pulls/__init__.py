"""Repos on their hosts, and a pull request from the first push to the merge."""
