"""Django's PostgreSQL backend, starting the private cluster when a connection needs it."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import psycopg
from django.db.backends.postgresql import base, client

from config.postgres.cluster import Cluster
from config.postgres.programs import ClusterError


class DatabaseClient(client.DatabaseClient):
    def runshell(self, parameters: Any) -> None:
        self.connection.ensure_connection()
        super().runshell(parameters)


class DatabaseWrapper(base.DatabaseWrapper):
    client_class = DatabaseClient

    @cached_property
    def cluster(self) -> Cluster:
        return Cluster(self.settings_dict["STATE_DIR"])

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        try:
            if self.cluster.has_private_socket():
                with suppress(psycopg.OperationalError):
                    return super().get_new_connection(conn_params)
            self.cluster.start()
        except (ClusterError, OSError) as error:
            raise psycopg.OperationalError(str(error)) from None
        return super().get_new_connection(conn_params)
