"""The web page: its server, its API and its static files."""
