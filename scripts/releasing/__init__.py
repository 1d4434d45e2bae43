"""The parts of scripts/release. docs/internals/releasing.md describes them."""
