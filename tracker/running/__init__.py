"""What changes the store: importing, planning, and the worker with its launchers."""
