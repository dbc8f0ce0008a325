import pytest

from fedslice.policies.experiments.trials import TrialWriter, carry_out


@pytest.fixture
def trials_here(ray_running, monkeypatch):
    """Carries out a comparison's trials in this process. Tune's workers take seconds to start."""

    def run_trials(plan, jobs, out, progress):
        for trial, job in jobs.items():
            TrialWriter().store(plan, trial, out, carry_out(job))

    monkeypatch.setattr("fedslice.scripts.workflows.comparison._run_trials", run_trials)
