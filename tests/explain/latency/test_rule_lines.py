import numpy as np
import pandas as pd
import pytest

from fedslice.explain.latency.report.rule_lines import rule_lines
from fedslice.explain.latency.words import formula


@pytest.mark.parametrize("which", ["rules", "unfiltered_rules"])
def test_centred_lines_add_up_to_the_same_fit_from_a_plausible_start(synthetic, which):
    table = getattr(synthetic.findings, which)
    rows = pd.DataFrame(synthetic.rows("test"), columns=synthetic.model.schema.feature_names)
    fitted = table.intercept + sum(t.coefficient * rows.eval(formula(t)) for t in table.terms)
    shown = rule_lines(table, synthetic.model)
    steps = ((rows.eval(formula(line.term)) - line.centre) / line.step for line in shown.lines)
    added = shown.start + sum(line.change * n for line, n in zip(shown.lines, steps, strict=True))
    np.testing.assert_allclose(added, fitted, atol=1e-6)
    assert all(line.change for line in shown.lines)
    assert abs(shown.start) < fitted.max()


def test_a_linear_term_is_in_steps_of_a_usual_size(synthetic):
    lines = rule_lines(synthetic.findings.rules, synthetic.model).lines
    (of_bytes,) = (line.words for line in lines if line.words.startswith("RAM used, for each"))
    assert of_bytes.startswith("RAM used, for each 100 million bytes above ")
