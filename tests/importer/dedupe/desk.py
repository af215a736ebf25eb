"""A folder in which to run jobs, and read what they wrote."""

import csv

from importer.dedupe import dedupe_file


class Desk:
    def __init__(self, folder):
        self.folder, self.output, self.reports = folder, folder / "out.csv", folder / "reports"
        self.conflicts = self.reports / "conflicts.csv"

    def file(self, *lines, name="in.csv"):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text("\n".join(lines) + "\n", "utf-8")
        return path

    def run(self, *sources, **options):
        return dedupe_file(*sources, **{"output": self.output, "reports": self.reports} | options)

    def lines(self):
        return self.output.read_text("utf-8").splitlines()

    def report(self, name, *columns):
        lines = read(self.reports / f"{name}.csv")
        return [tuple(line[column] for column in columns) for line in lines] if columns else lines

    def mark(self, marks, column="decision", delimiter=","):
        """Edit the conflicts report, by (field, row)."""
        lines = self.report("conflicts")
        for line in lines:
            line[column] = marks.get((line["field"], int(line["row"])), line[column])
        with self.conflicts.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.DictWriter(file, list(lines[0]), delimiter=delimiter)
            writer.writeheader()
            writer.writerows(lines)


def read(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
