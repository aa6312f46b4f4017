import gc
import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from lab.daemon import FWD, FWDCTL
from lab.namespace import Namespace

pytest.register_assert_rewrite("rig")

from guest.machine import Guest  # noqa: E402
from rig.gateway import Gateway  # noqa: E402
from rig.package import build_package, package  # noqa: E402
from rig.pair import KINDS, fwd_router, router_pair, router_pair_in  # noqa: E402
from rig.plan import FAMILIES  # noqa: E402
from rig.routers import CPUS  # noqa: E402

SHARED_GUEST = "the shared guest"
OWN_GUEST = ("test_guest_em.py", "test_guest_igb.py", "test_guest_virtual_nics.py")
LONGEST_BATCHES = (SHARED_GUEST, "test_installed.py", "test_guest_em.py")


def batch_of(test_id):
    """Tests that one process runs: those of a file, or all that share a boot of the guest."""
    name = Path(test_id.partition("::")[0]).name
    return SHARED_GUEST if name.startswith("test_guest_") and name not in OWN_GUEST else name


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    from xdist.scheduler import LoadFileScheduling

    class BatchScheduling(LoadFileScheduling):
        _split_scope = staticmethod(batch_of)

    return BatchScheduling(config, log) if config.getvalue("dist") == "loadfile" else None


def pytest_collection_modifyitems(items):
    """So that no process is left with a long batch when the others have finished."""
    ranks = {batch: rank for rank, batch in enumerate(LONGEST_BATCHES)}
    items.sort(key=lambda item: ranks.get(batch_of(item.nodeid), len(ranks)))


def pytest_collection_finish():
    """Scapy's packets are cycles, and each collection of them would also scan all of Scapy."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def prerequisites():
    if os.geteuid() != 0:
        pytest.exit("the system tests need root: run sudo scripts/test", returncode=1)
    if not (FWD.exists() and FWDCTL.exists()):
        pytest.exit(f"{FWD} or {FWDCTL} is not built: run sudo scripts/test", returncode=1)


@pytest.fixture(params=FAMILIES, ids=str)
def family(request):
    return request.param


@pytest.fixture(scope="module", params=[1, 2], ids=["1_worker", "2_workers"])
def workers(request):
    if request.param > len(CPUS):
        pytest.skip(f"needs {request.param} CPUs")
    return request.param


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    """Settings for FwdRouter."""
    settings = KINDS[request.param]
    if settings["workers"] > len(CPUS):
        pytest.skip(f"needs {settings['workers']} CPUs")
    return settings


@pytest.fixture(scope="module")
def module_pair(kind):
    with router_pair(**kind) as pair:
        yield pair


@pytest.fixture
def pair(module_pair):
    """Shared with other tests: change nothing but routes, next hops and neighbours."""
    yield module_pair
    for router in module_pair:
        router.reset()
        router.exchange([])
    module_pair.fwd.at_rest()


@pytest.fixture
def gateway(module_pair):
    """The shared pair, with a stateful filter and NAT."""
    with Gateway(*module_pair).in_use() as gateway:
        yield gateway


@pytest.fixture
def own_pair(kind):
    with router_pair(**kind) as pair:
        yield pair


@pytest.fixture
def fwd():
    with fwd_router() as router:
        yield router


@pytest.fixture
def namespace():
    with Namespace("outside") as outside:
        yield outside


@pytest.fixture(scope="session")
def deb(tmp_path_factory):
    return package(build_package(tmp_path_factory.mktemp("package")))


@pytest.fixture(scope="session")
def guest():
    with Guest() as guest:
        yield guest


class SharedPair(ExitStack):
    """Starts when it is first wanted, and again after it has been closed."""

    def __init__(self, start):
        super().__init__()
        self._start, self._pair = start, None

    def get(self):
        if self._pair is None:
            self._pair = self.enter_context(self._start())
            self.callback(setattr, self, "_pair", None)
        return self._pair


@pytest.fixture(scope="module", params=["tap", pytest.param("xdp", marks=pytest.mark.long)])
def module_guest_pair(guest, request):
    with SharedPair(lambda: router_pair_in(guest, xdp=request.param == "xdp")) as shared:
        yield shared


@pytest.fixture
def guest_pair(module_guest_pair, request):
    """On a kernel with VLANs, bonds, VRFs and IPVS.

    A start is slow under emulation, so tests share the pair and undo their changes. One that fails
    may not have, and the next gets a new pair.
    """
    failures = request.session.testsfailed
    yield module_guest_pair.get()
    if request.session.testsfailed > failures:
        module_guest_pair.close()
