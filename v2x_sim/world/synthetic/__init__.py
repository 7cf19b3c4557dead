"""The `arms` scenario: links with scripted means."""
