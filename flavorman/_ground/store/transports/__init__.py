"""The ways to get an artifact: a file, a web server, a package index."""
