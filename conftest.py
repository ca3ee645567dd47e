"""Settings for the tests and the doctests, most of whose time goes into compiling."""

import gc
import os
from pathlib import Path

import jax
import pytest

from jaxeda._core import cpu_options
from jaxeda.batch.compiling import ways

os.environ["MPLBACKEND"] = "agg"
jax.config.update("jax_traceback_in_locations_limit", 0)
jax.config.update("jax_cpu_enable_async_dispatch", False)  # The other cores have their own tests.
ways._MOST_SPARE = 64  # Unoptimised, spare rows are slow.
gc.set_threshold(100_000)  # Tracing makes millions of objects that live long.


def pytest_configure(config):
    """Workers and other child processes compile the quick way; `optimised` sets the level."""
    quick = cpu_options.known(**cpu_options.QUICK)
    options = {k: v for k, v in quick.items() if "level" not in k}
    flags = [f"--{name}={str(value).lower()}" for name, value in options.items()]
    os.environ["XLA_FLAGS"] = " ".join([*flags, os.environ.get("XLA_FLAGS", "")])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep the tests that share compiled programs in one worker."""
    for item in items:
        shared = item.callspec.params.get("algorithm") if hasattr(item, "callspec") else None
        name = shared if isinstance(shared, str) else item.path.stem
        item.add_marker(pytest.mark.xdist_group(name))


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """The command keeps compiled programs in the user's cache folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True, scope="module")
def forget_programs():
    """Each compiled kernel maps memory, and Linux allows a process only so many maps."""
    yield
    maps = Path("/proc/self/maps")
    if not maps.exists() or maps.read_text().count("\n") > 20_000:
        jax.clear_caches()


@pytest.fixture(autouse=True)
def optimisation(request):
    """Most tests spend their time compiling, so only those marked `optimised` pay for fast code."""
    wanted = request.node.get_closest_marker("optimised") is not None
    jax.config.update("jax_disable_most_optimizations", not wanted)


@pytest.fixture(autouse=True)
def platforms(request):
    """Only tests marked `all_platforms` spend time on tracing an accelerator's branches too."""
    is_wanted = request.node.get_closest_marker("all_platforms") is not None
    with jax.default_device(None if is_wanted else jax.devices()[0]):
        yield


@pytest.fixture
def key():
    return jax.random.key(0)


@pytest.fixture
def x64():
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


@pytest.fixture
def compilations():
    """A list that grows by the name of each program that XLA compiles."""
    events, listening = [], True

    def listen(event, duration, fun_name="", **_):
        if listening and event.endswith("backend_compile_duration"):
            events.append(fun_name.removeprefix("jit(").removesuffix(")"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    listening = False
