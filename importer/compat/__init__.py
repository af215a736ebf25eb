"""What makes a resource work as django-import-export's do: its hooks, instances and Result."""
