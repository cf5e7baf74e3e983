"""Cells, slots and prompts: pure functions, no I/O."""
