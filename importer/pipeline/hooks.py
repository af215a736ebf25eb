"""Which of django-import-export's hooks a resource overrides. Each costs speed, so only those run."""

from typing import TYPE_CHECKING, Any

from importer.pipeline.rows import Row
from linking.tables.behaviour import overrides

if TYPE_CHECKING:
    from importer.resources import LinkedResource

FINDING = ("get_instance", "get_or_init_instance")
BUILDING = (
    "init_instance",
    "after_init_instance",
    "import_instance",
    "import_field",
    "skip_row",
    "validate_instance",
)
SAVING = ("before_save_instance", "save_instance", "do_instance_save", "after_save_instance", "save_m2m")
REPORTING = ("after_import_row", "after_import")


class Hooks:
    def __init__(self, resource: "LinkedResource", arguments: dict[str, Any]) -> None:
        self.resource = resource
        self.arguments = arguments
        self.edits_rows = self.has("before_import_row")
        self.finds = self.has(*FINDING)
        self.builds = self.has(*BUILDING) or bool(resource._meta.clean_model_instances)
        self.saves = self.has(*SAVING)
        self.reports = self.has(*REPORTING)
        self._states: dict[int, dict[str, Any]] = {}
        self._changed: dict[str, Any] = {}

    def has(self, *names: str) -> bool:
        from importer.resources import LinkedResource

        kind = type(self.resource)
        return any(name in vars(self.resource) or overrides(kind, LinkedResource, name) for name in names)

    @property
    def see_rows(self) -> bool:
        return self.edits_rows or self.finds or self.builds or self.saves or self.reports

    def for_row(self, index: int) -> dict[str, Any]:
        return {**self.arguments, "row_number": index + 1}

    def edit(self, index: int, data: dict[str, Any]) -> None:
        """Run ``before_import_row``, and note what it leaves on the resource for the row's later hooks."""
        state = vars(self.resource)
        before = dict(state)
        self.resource.before_import_row(data, **self.for_row(index))
        if changed := {name: v for name, v in state.items() if name not in before or before[name] is not v}:
            self._changed = self._changed | changed
        if self._changed and (self.finds or self.builds or self.saves or self.has("after_import_row")):
            self._states[index] = self._changed

    def turn_to(self, row: Row | None) -> None:
        """All rows are surveyed before any is saved, so put back what the hook left for this one."""
        if self._states:
            self.resource.__dict__.update(self._states.get(row.index, {}) if row else self._changed)
