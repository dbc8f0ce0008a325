"""Figures and reports of access-control comparisons, and the reasons for one decision."""
