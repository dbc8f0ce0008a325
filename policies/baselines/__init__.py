"""Policies that do not learn, against which the learning ones are measured."""
