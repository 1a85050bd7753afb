"""The one loop that trains every model, and a subpackage for each kind of task."""
