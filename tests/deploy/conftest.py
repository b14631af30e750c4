"""The fixtures of the system tests, and the manifests as kustomize renders them."""
import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

SYSTEM = Path(__file__).resolve().parents[1] / "system"
sys.path.append(str(SYSTEM))
spec = importlib.util.spec_from_file_location("system_fixtures", SYSTEM / "conftest.py")
spec.loader.exec_module(system := importlib.util.module_from_spec(spec))
globals().update({name: value for name, value in vars(system).items() if not name.startswith("_")})


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on the PATH")


def manifests(overlay):
    text = subprocess.check_output([program("kubectl"), "kustomize", system.SOURCE / "deploy" / overlay])
    return {document["kind"]: document for document in yaml.safe_load_all(text)}
