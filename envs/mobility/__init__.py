"""How devices move: models and recorded tracks."""
