"""Why the models decide as they do: explanations, advice, the report and the console."""
