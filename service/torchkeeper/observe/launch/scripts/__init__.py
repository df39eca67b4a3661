"""Readers of bash and cmd scripts. They are tested against the real shells, and are not to be extended."""
