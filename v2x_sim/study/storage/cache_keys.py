"""Computes cache keys: digests of the code, parameters and files that determine a result."""

import functools
import hashlib
import os
import pickle
import platform
import re
from collections.abc import Collection
from contextlib import suppress
from importlib.metadata import requires, version
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from v2x_sim.compiler import jit
from v2x_sim.compiler.packed_struct import PackedStruct
from v2x_sim.engine.validation.reachability import is_builtin_class
from v2x_sim.policies import Part, Policy, Task
from v2x_sim.policies.batch_policy import BatchPolicy
from v2x_sim.policies.parameters import get_parameter_names
from v2x_sim.study.spec.plugin_loader import PluginLoader
from v2x_sim.study.storage import source_analysis
from v2x_sim.world.base import Scenario

UNVERIFIED_PREFIX = "unverified_"
"""Marks a digest that does not cover every input, and so may not change with the result."""

# Simulation code imports neither analysis nor cli, and study files count by their content.
_RESULT_INDEPENDENT_PACKAGES = "analysis", "cli", "scenarios"


@functools.cache
def get_library_versions() -> dict[str, str]:
    """Return the installed version of v2x-sim and of each library that computes results."""
    return {name: version(name) for name in ("v2x-sim", "numpy", "numba", "scipy", "simpy")}


@functools.cache
def list_dependency_versions() -> dict[str, str]:
    """Return the installed version of Python and of each required dependency."""
    requirements = (line for line in requires("v2x-sim") or () if ";" not in line)  # no extras
    names = (re.split(r"[^\w.-]", requirement)[0] for requirement in requirements)
    return {"python": platform.python_version()} | {name: version(name) for name in names}


@functools.cache
def get_package_digest() -> str:
    """Return a digest of the simulation code, the built-in policies and the library versions."""
    package_directory = Path(__file__).parents[2]
    return jit.compute_digest(
        get_library_versions(), hash_package(package_directory, _RESULT_INDEPENDENT_PACKAGES)
    )


def hash_package(package_directory: Path, excluded_packages: Collection[str] = ()) -> str:
    """Return a digest of the names and contents of a package's source and data files.

    Subpackages and symlinks are followed, so a checkout and a wheel have the same digest.

    Args:
        package_directory: The directory that holds the package's `__init__.py`.
        excluded_packages: Names of top-level subpackages to omit.
    """
    digests = {}
    excluded_paths = {package_directory / name for name in excluded_packages}

    def is_included(path: Path) -> bool:
        return not (path.name.startswith((".", "__pycache__")) or path in excluded_paths)

    for directory, subdirectories, file_names in os.walk(package_directory, followlinks=True):
        subdirectories[:] = [name for name in subdirectories if is_included(Path(directory, name))]
        for path in filter(is_included, (Path(directory, name) for name in file_names)):
            relative_path = path.relative_to(package_directory).as_posix()
            digests[relative_path] = hashlib.sha256(path.read_bytes()).digest()
    return jit.compute_digest(sorted(digests.items()))


@jit.cache_until_refresh
def digest_file(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_scenario(scenario: Scenario, input_digests: dict[Path, str]) -> str:
    """Return a digest of a scenario's fields and input files, independent of the files' paths."""
    return jit.compute_digest(_get_canonical_content(scenario), [*input_digests.values()])


def digest_user_models(
    models: list[BaseModel], scenario_digest: str, plugin_loader: PluginLoader
) -> str:
    """Extend `scenario_digest` with the code and parameters of a user's scenario and plugins.

    If the source files of a class are unknown, or a parameter is not data, it never repeats.
    """
    contents = []
    for model in models:
        sources = list(plugin_loader.get_plugin_sources(type(model)).values())
        is_known = sources and _is_data(model)
        code = sorted(sources) if is_known else np.random.SeedSequence().entropy
        contents.append((code, _get_canonical_content(model)))
    return jit.compute_digest(contents, scenario_digest)


def find_untracked_input(models: list[BaseModel], plugin_loader: PluginLoader) -> str | None:
    """Return why `digest_user_models` may miss an input of `models`, or None if it cannot."""
    for model in models:
        cls = type(model)
        if not (sources := plugin_loader.get_plugin_sources(cls)):
            return f'{cls.__name__}, which is not named as "file.py:{cls.__name__}"'
        if not _is_data(model):
            return f"a parameter of {cls.__name__} that is an arbitrary object"
        file_fields = [name for name, value in model if isinstance(value, Path)]
        if expression := source_analysis.find_untracked_input(sources, file_fields):
            return expression
    return None


def _is_data(value: Any) -> bool:
    """Return whether `_get_canonical_content` represents all of `value`."""
    if isinstance(value, BaseModel):
        return all(_is_data(getattr(value, name)) for name in type(value).model_fields)
    if isinstance(value, dict | list | tuple):
        return all(map(_is_data, value.values() if isinstance(value, dict) else value))
    if isinstance(value, np.ndarray | np.generic):
        return not value.dtype.hasobject
    return value is None or isinstance(value, int | float | str | Path)


def digest_policy(
    policy: Policy, task: Task, plugin_loader: PluginLoader, is_compiled: bool
) -> str:
    """Return a digest of a policy's class and parameters.

    For a user-defined policy, it also covers the source files, the globals that the code reads,
    and the initial state on `task`. Compiled code reads only that state and its compile-time
    constants, so its digest is complete. Interpreted code can also read files, the environment and
    other packages during a run, so its digest starts with UNVERIFIED_PREFIX. If its source files
    are unknown, or its state cannot be pickled, the digest never repeats.
    """
    if is_builtin_policy(policy):
        return jit.compute_digest(_get_canonical_content(policy))
    classes = {base for part in _list_parts(policy) for base in type(part).__mro__}
    user_classes = [cls for cls in classes if issubclass(cls, Part) and not is_builtin_class(cls)]
    sources = [plugin_loader.get_class_sources(cls) for cls in user_classes]
    if isinstance(policy, BatchPolicy):
        code = sorted(sources) if all(sources) else np.random.SeedSequence().entropy
        paths = (value for value in vars(policy).values() if isinstance(value, Path))
        directory_digests = [hash_package(path) for path in paths if path.is_dir()]
        parameters = _get_canonical_content(policy)
        return UNVERIFIED_PREFIX + jit.compute_digest(code, parameters, directory_digests)
    learner = policy.create_learner(task)
    with suppress(Exception):  # pickle raises many exception types for unpicklable state
        if is_compiled or all(sources):
            state = hashlib.sha256(pickle.dumps(learner)).hexdigest()
            start_digests = sorted(
                jit.snapshot_callee(vars(cls)["start"]).digest
                for cls in user_classes
                if "start" in vars(cls)
            )
            packed = PackedStruct(learner, 1)
            packed_state = hashlib.sha256(packed.words.data).hexdigest()  # pickle can omit state
            digest = jit.compute_digest(
                state, packed_state, sorted(sources), start_digests, packed.numba_type.name
            )
            return digest if is_compiled else UNVERIFIED_PREFIX + digest
    return UNVERIFIED_PREFIX + jit.compute_digest(np.random.SeedSequence().entropy)


def is_verified(digest: str) -> bool:
    """Return whether `digest` covers every input of the result that it identifies."""
    return not digest.startswith(UNVERIFIED_PREFIX)


def make_cache_key(policy_digest: str, *other_inputs: object) -> str:
    """Return the key of a result of one policy. It is unverified if an input's digest is."""
    digest = jit.compute_digest(
        get_package_digest(), list_dependency_versions(), policy_digest, other_inputs
    )
    digests = (value for value in (policy_digest, *other_inputs) if isinstance(value, str))
    return digest if all(map(is_verified, digests)) else UNVERIFIED_PREFIX + digest


def _list_parts(part: Part) -> list[Part]:
    """Return `part` and, recursively, the parts among its parameters."""
    parts = [part]
    for name in get_parameter_names(type(part)):
        if isinstance(value := getattr(part, name), Part):
            parts += _list_parts(value)
    return parts


def is_builtin_policy(policy: Policy) -> bool:
    """Return whether `policy` and all its parts, such as its detector, have built-in classes.

    A `BatchPolicy` never counts, since it runs the user's model.
    """
    if isinstance(policy, BatchPolicy):
        return False
    return all(is_builtin_class(type(part)) for part in _list_parts(policy))


def _get_canonical_content(value: Any) -> Any:
    """Convert `value` to a form whose repr is complete and independent of file locations."""
    if isinstance(value, Part):
        parameters = [getattr(value, name) for name in get_parameter_names(type(value))]
        return type(value).__name__, [_get_canonical_content(item) for item in parameters]
    if isinstance(value, BaseModel):
        fields = {name: getattr(value, name) for name in type(value).model_fields}
        return type(value).__name__, _get_canonical_content(fields)
    if hasattr(value, "__array__") and not np.isscalar(value):  # an array's repr is abbreviated
        return _digest_numeric_array(value) or _get_canonical_content(np.ma.asarray(value).tolist())
    if isinstance(value, dict):
        return {key: _get_canonical_content(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return _digest_numeric_array(value) or [_get_canonical_content(item) for item in value]
    if isinstance(value, Path):  # a directory's files are covered by the input digests
        return value.is_dir() or digest_file(value)
    return value


def _digest_numeric_array(values: Any) -> str | None:
    """Return a digest that is equal for an array and its nested list, or None if not numeric."""
    with suppress(ValueError):  # a ragged list
        array = np.ma.asarray(values)
        if (type_code := array.dtype.kind) in "if":
            content = array.astype(f"{type_code}8").tobytes() + np.ma.getmaskarray(array).tobytes()
            return jit.compute_digest(type_code, array.shape, hashlib.sha256(content).hexdigest())
    return None
