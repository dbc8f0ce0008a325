"""The two aggregations of Liu et al.: horizontal over weights, vertical over access schemes."""
