"""Promotion of registered versions to champion, by the gate or manually."""
