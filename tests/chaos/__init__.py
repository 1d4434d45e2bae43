"""The chaos test. `README.md` here says how it works, and what it admits."""
