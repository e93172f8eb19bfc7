"""What the system tests stand on. tests/system/README.md describes it."""
