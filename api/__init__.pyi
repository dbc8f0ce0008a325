# The public names. Type checkers read this file, and __init__.py imports each name on first use.

from .common.cluster import start_ray as start_ray
from .common.errors import UserError as UserError
from .envs.scenario import Scenario as Scenario
from .envs.simulator import Observation as Observation
from .estimator import FederatedLatencyRegressor as FederatedLatencyRegressor
from .explain.latency.advice import advise as advise
from .explain.latency.explainer import Explainer as Explainer
from .explain.latency.kubernetes import kubernetes_patch as kubernetes_patch
from .explain.latency.report.writing import write_report as write_report
from .explain.monitoring.scoring import Score as Score
from .explain.monitoring.scoring import score_latency as score_latency
from .explain.monitoring.templates import monitoring_template as monitoring_template
from .explain.monitoring.watcher import Watcher as Watcher
from .federation.latency.metrics.fetching import fetch_latency as fetch_latency
from .federation.latency.model import LatencyModel as LatencyModel
from .federation.latency.model import load_model as load_model
from .federation.latency.strategies import FedAvg as FedAvg
from .federation.latency.strategies import FedProx as FedProx
from .federation.latency.strategies import Strategy as Strategy
from .federation.latency.strategies import SummedGradients as SummedGradients
from .federation.latency.strategies import TrimmedMean as TrimmedMean
from .federation.latency.synthetic import synthetic_amf as synthetic_amf
from .policies.policy import Policy as Policy
from .scripts.workflows.access.coverage import Coverage as Coverage
from .scripts.workflows.access.coverage import access_coverage as access_coverage
from .scripts.workflows.access.evaluation import AccessEvaluation as AccessEvaluation
from .scripts.workflows.access.evaluation import evaluate_access as evaluate_access
from .scripts.workflows.access.evaluation import explain_access as explain_access
from .scripts.workflows.access.experiments import compare_access as compare_access
from .scripts.workflows.access.experiments import tune_access as tune_access
from .scripts.workflows.access.scenarios import access_scenario as access_scenario
from .scripts.workflows.access.scenarios import parallel_env as parallel_env
from .scripts.workflows.access.training import AccessRun as AccessRun
from .scripts.workflows.access.training import export_access as export_access
from .scripts.workflows.access.training import train_access as train_access
from .scripts.workflows.latency import train_latency as train_latency
from .scripts.workflows.latency_update import update_latency as update_latency

__version__: str
