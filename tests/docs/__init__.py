"""Runs the README, the getting-started page and the guides as they are written, and checks every link."""
