import jax
import pytest

import jaxeda

ALGORITHMS = {
    "umda": lambda **sizes: jaxeda.UMDA(**sizes),
    "ifca": lambda **sizes: jaxeda.IFCA(**sizes),
    "elitist-ifca": lambda **sizes: jaxeda.IFCA(elitist=True, distinct=True, **sizes),
    "tree-eda": lambda **sizes: jaxeda.TreeEDA(**sizes),
    "pada2": lambda **sizes: jaxeda.PADA2(**sizes),
    "fda": lambda **sizes: jaxeda.FDA([[0, 1, 2], [2, 3], [3, 4], [4, 0]], **sizes),
}


@pytest.fixture(params=ALGORITHMS, scope="module")
def make_algorithm(request):
    """Each algorithm in turn, as a function of its sizes and rates."""
    return ALGORITHMS[request.param]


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
    """A list that grows by one with each program that XLA compiles."""
    events, listening = [], True

    def listen(event, duration, **_):
        if listening and event.endswith("backend_compile_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    listening = False
