"""The HTTP API: routes, schemas and handlers."""
