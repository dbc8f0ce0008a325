"""The slice manager's console: pages and JSON endpoints over trained models and runs."""
