"""Starting, following and stopping runs. Commands, tasks and the admin all call these."""

from importer.runs.control import requeue
from importer.runs.execution import execute
from importer.runs.starting import create_run, import_file, import_rows
from linking.jobs import cancel, is_stalled

__all__ = ["cancel", "create_run", "execute", "import_file", "import_rows", "is_stalled", "requeue"]
