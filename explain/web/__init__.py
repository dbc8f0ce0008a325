"""What the report and the console share: templates, styles and the look of a figure."""
