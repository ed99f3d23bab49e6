import contextlib
import gc

import pytest

from tilemac.tools.pytest_plugin import RECORDER

from .backends import BACKENDS, Backend


def pytest_collection_modifyitems(items):
    def wanted(item):
        given = item.callspec.params.values() if hasattr(item, "callspec") else ()
        backends = [value for value in given if isinstance(value, Backend) and value.only]
        return all(item.originalname in backend.only for backend in backends)

    items[:] = filter(wanted, items)


@pytest.fixture(
    scope="package", params=[pytest.param(b, id=b.name, marks=b.marks) for b in BACKENDS]
)
def backend(request):
    return request.param


@pytest.fixture(scope="package")
def recorder(backend):
    """One device for all of a back end's tests, so that each also runs on what the last left."""
    with backend.record() as recorder:
        yield recorder


@pytest.fixture
def shared_device(request, recorder):
    """The device. If the test fails, the plugin keeps what it ran."""
    recorder.restart()
    request.node.stash[RECORDER] = recorder
    return recorder.device


@pytest.fixture
def device(backend, shared_device):
    """The device, with a check on the bytes round every result."""
    with backend.guard(shared_device):
        yield shared_device


@pytest.fixture
def cramped(backend, shared_device):
    """A context with so little memory that modest products must be streamed."""
    alone = shared_device.config.contexts == 1
    room = _filled(shared_device, 7 * 1024) if alone else shared_device.context(memory="7KiB")
    with room as context, backend.guard(context):
        yield context


@contextlib.contextmanager
def _filled(device, spare):
    """A device that has no second context to give, with all but `spare` bytes taken."""
    gc.collect()
    context = device._context
    hole, ballast = context.allocate(spare), []
    while context.largest_free:
        ballast.append(context.allocate(context.largest_free))
    hole.free()
    yield device
    for buffer in ballast:
        buffer.free()
