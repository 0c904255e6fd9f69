"""Serves the engine over HTTP: the routes for applications, health checks, the admin API and the inspector."""
