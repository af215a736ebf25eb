"""``python -m config.postgres find|stop``. It needs only the standard library."""

import argparse
import sys

from config.postgres.cluster import Cluster
from config.postgres.programs import ClusterError, programs
from config.state import state_folder


def stop() -> str:
    state = state_folder()
    stopped = (state / "postgres").exists() and Cluster(state).stop()
    return "Stopped the private cluster." if stopped else "The private cluster is not running."


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Find PostgreSQL's programs, or stop the private cluster.")
    parser.add_argument("action", choices=["find", "stop"])
    try:
        print(stop() if parser.parse_args().action == "stop" else programs())
    except (ClusterError, OSError) as error:
        sys.exit(str(error))
