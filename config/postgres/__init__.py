"""A private PostgreSQL cluster, and the database backend that starts it."""
