"""The built-in plugins. Of the host they import only its public API."""
