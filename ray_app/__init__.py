"""Studies on Ray: configuration, stages, storage, tracking, reports and the command line."""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

# Ray and MLflow read these when they are imported.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")


class _OurPackages:
    """A Ray job puts its working folder first on the path, where a user's analysis.py or envs/ would hide ours."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return (
            PathFinder.find_spec(name, [str(Path(__file__).parents[1])])
            if name in ("agents", "analysis", "envs")
            else None
        )


sys.meta_path.insert(0, _OurPackages)
