"""From claims to records: identify them, plan the changes, and apply the plan."""
