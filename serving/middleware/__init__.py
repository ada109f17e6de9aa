"""ASGI middleware: access control, admission, limits and reporting."""
