"""SHAP, LIME, RuleFit and partial dependence, as plain functions on arrays."""
