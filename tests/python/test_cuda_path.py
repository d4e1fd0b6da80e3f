"""What CUDA tensors go through, with the stand-in as libcuda.so.1 and tensors that claim a GPU."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_size_t, c_uint64, c_void_p

import pytest
from sources import MATMUL, STAGED

import tensorc
from tensorc import _compiler, _driver

torch = pytest.importorskip("torch")
_torch, _replay, _tensors = (
    pytest.importorskip(f"tensorc._{name}") for name in ("torch", "replay", "tensors")
)


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def holding(tensor, ordinal):
        self = tensor.clone().as_subclass(OnGpu)
        self.ordinal, self.address, self.gpu = ordinal, c_uint64(), _driver.gpu(ordinal)
        with self.gpu:
            self.gpu.call("cuMemAlloc_v2", byref(self.address), c_size_t(tensor.nbytes))
        self.put(tensor)
        return self

    @property
    def device(self):
        return torch.device("cuda", self.ordinal)

    def data_ptr(self):
        return self.address.value

    def put(self, tensor):
        with self.gpu:
            size = c_size_t(tensor.nbytes)
            self.gpu.call("cuMemcpyHtoD_v2", self.address, c_void_p(tensor.data_ptr()), size)

    def get(self):
        tensor = torch.empty(self.shape, dtype=self.dtype)
        with self.gpu:
            size = c_size_t(tensor.nbytes)
            self.gpu.call("cuMemcpyDtoH_v2", c_void_p(tensor.data_ptr()), self.address, size)
        return tensor


@pytest.fixture(scope="module")
def driver():
    """Once it is loaded, it is what the name libcuda.so.1 gives."""
    library = ctypes.CDLL(str(_compiler.executable().with_name("stand-in") / "libcuda.so.1"))
    assert library.tensorc_stand_in_configure(b"all") == 0
    return library


@pytest.fixture
def streams(driver, monkeypatch):
    """Each device's current stream."""
    handles = dict.fromkeys(range(len(_driver.TARGETS)), 0)
    monkeypatch.setattr(_tensors, "current_stream", handles.get)
    return handles


A, B = (torch.arange(rows * 64).reshape(rows, 64).remainder(7).half() for rows in (5, 8))
PRODUCT = A.float() @ B.float().T


def operands(ordinal):
    return [OnGpu.holding(tensor, ordinal) for tensor in (A, B, torch.zeros(5, 8))]


def test_each_gpu_gets_its_own_target_from_any_thread(load, driver, streams):
    matmul = load("target sm_89;" + MATMUL)

    def run(ordinal):
        c, context = matmul(*operands(ordinal)), c_void_p(1)
        driver.cuCtxGetCurrent(byref(context))
        assert context.value is None
        return c.get()

    with ThreadPoolExecutor(3) as pool:
        assert all(torch.equal(c, PRODUCT) for c in pool.map(run, list(streams) * 2))
    for ordinal, target in enumerate(_driver.TARGETS):
        launcher = _driver.gpu(ordinal).loaded[matmul._program.identity]
        assert launcher.target == target.replace("f", "a")  # that device has a target of its own
    assert torch.equal(matmul(A, B), PRODUCT)  # the simulator lives beside the driver


def test_a_graph_captures_the_launch_on_the_current_stream(load, streams):
    matmul, ordinal = load(MATMUL), _driver.TARGETS.index("sm_90a")
    (a, b, c), gpu, graph = operands(ordinal), _driver.gpu(ordinal), c_void_p()
    matmul(a, b, c)
    with gpu:
        stream = gpu.handle("cuStreamCreate", 0)
        streams[ordinal] = stream.value
        gpu.call("cuStreamBeginCapture_v2", stream, 0)
        matmul(a, b, c)
        gpu.call("cuStreamEndCapture", stream, byref(graph))
        a.put(2 * A)
        assert torch.equal(c.get(), PRODUCT)
        gpu.call(
            "cuGraphLaunch", gpu.handle("cuGraphInstantiateWithFlags", graph, c_uint64()), stream
        )
        gpu.call("cuStreamSynchronize", stream)
    assert torch.equal(c.get(), 2 * PRODUCT)


def test_each_call_takes_a_workspace_from_pytorch(load, streams, monkeypatch):
    x, y = (OnGpu.holding(tensor, 1) for tensor in (A.float(), torch.zeros(5, 64)))
    staged, asked, empty = load(STAGED), [], torch.empty

    def allocate(size, dtype, device=None):
        if not device:
            return empty(size, dtype=dtype)
        asked.append((size, device))
        return OnGpu.holding(torch.full([size], 255, dtype=dtype), device.index)

    monkeypatch.setattr(torch, "empty", allocate)
    for _ in range(2):
        assert torch.equal(staged(x, y).get(), 2 * A.float() + 2)
    assert asked == [(5 * 64 * 4, x.device)] * 2


def test_wrong_devices(load, streams):
    a, b, c = operands(0)
    with pytest.raises(tensorc.LaunchError, match="compute capability 8.0 cannot run sm_90a"):
        load(MATMUL, target="sm_90a")(a, b, c)
    with pytest.raises(tensorc.ArgumentError, match="'a' is on cuda:0, and 'b' on cuda:1"):
        load(MATMUL)(a, operands(1)[1], c)
    with pytest.raises(tensorc.ArgumentError, match="'a' is on cuda:0, and 'b' on cpu"):
        load(MATMUL)(a, B, c)


@pytest.fixture
def replaying(streams, monkeypatch):
    """Plain tensors count as on a GPU, which can reach each new one. Gives the op's calls."""
    gpu, made, calls, run = _driver.gpu(0), [], [], _torch.run

    def reachable(make):
        def make_reachable(*shape, **options):
            made.append(tensor := make(*shape, **options))
            with gpu:
                gpu.call(
                    "cuMemHostRegister_v2", c_void_p(tensor.data_ptr()), c_size_t(tensor.nbytes), 2
                )
            return tensor

        return make_reachable

    monkeypatch.setattr(_tensors, "gpu_of", lambda device: 0)
    monkeypatch.setattr(_torch, "run", lambda *arguments: calls.append(1) or run(*arguments))
    for name in ("empty", "full"):
        monkeypatch.setattr(torch, name, reachable(getattr(torch, name)))
    allocator = _replay.allocator
    monkeypatch.setattr(_replay, "allocator", lambda device: reachable(allocator(device)))
    yield calls
    with gpu:
        for tensor in made:
            gpu.call("cuMemHostUnregister", c_void_p(tensor.data_ptr()))


def finished(result):
    with _driver.gpu(0):
        _driver.gpu(0).call("cuCtxSynchronize")
    return result


def test_a_call_like_an_earlier_one_skips_the_op(load, replaying):
    staged = load(STAGED)
    xs = [torch.full([5, 64], float(value)) for value in range(3)]
    ys = [finished(staged(x)) for x in xs]
    assert all(torch.equal(y, 2 * x + 2) for x, y in zip(xs, ys, strict=True))
    assert len(replaying) == 1
    assert torch.equal(finished(staged(xs[2][:3])), ys[2][:3]) and len(replaying) == 2


def test_the_op_replays_too(load, replaying):
    op, (x, y) = load(STAGED).op, (torch.full([5, 64], value) for value in (1.0, 0.0))
    for source, target, wanted in [(x, y, 4), (y, x, 10)]:
        finished(op(source, target, 5, 64))
        assert (target == wanted).all()
    with pytest.raises(tensorc.ArgumentError, match="overlap"):
        op(x, x, 5, 64)


def test_a_replay_takes_each_argument_from_its_own_place_and_checks_it(load, replaying):
    text = """type V<N> = Tensor<f32, [N]>;
    kernel k<N>(a: V<N>, b: V<N>, s: f32, y: mut V<N>) {
        grid n in N by 32 { y[n] = (a[n] - b[n]) / s; }
    }"""
    k, (a, b, y) = load(text), (torch.full([4], value) for value in (5.0, 2.0, 0.0))
    assert finished(k(a, a, 1.0))[0] == 0 and finished(k(a, b, 1.0))[0] == 3
    assert finished(k(b, a, 1.0))[0] == -3 and finished(k(b=a, a=b, s=1.0))[0] == -3
    assert finished(k(a, b, 0.0))[0] == -finished(k(a, b, -0.0))[0] == torch.inf
    versions = [k(a, b, 2.0, y)._version for _ in range(2)]
    assert versions[1] > versions[0]
    with pytest.raises(tensorc.ArgumentError, match="k<N=4>: 'y' .*overlap"):
        k(a, b, 2.0, a)


@pytest.mark.parametrize(
    ("windows", "body", "is_filled"),
    [
        ("m in M by 8", "y[m, :] = 1;", True),
        ("m in M", "for n in 8 by 4 { y[m, n] = 1; }", True),
        ("m in M", "for n in 0..7 by 4 { y[m, n] = 1; }", False),
        ("m in M", "for n in 8 by 4 { y[m, n] = 1; if s > 0 { break; } }", False),
        ("m in M", "for again in 0..s { y[m, :] = 1; }", False),
        ("m in M", "if s > 0 { return; } y[m, :] = 1;", False),
        ("m in M by 8", "y[m, 0..4] = 1;", False),
        ("m in M by 8", "y[m, :] += 1;", False),
        ("m in 1..M by 8", "y[m, :] = 1;", False),
    ],
)
def test_only_an_output_that_is_surely_filled_is_not_zeroed(load, windows, body, is_filled):
    k = load(f"kernel k<M>(s: i32, y: mut Tensor<f32, [M, 8]>) {{ grid {windows} {{ {body} }} }}")
    assert k._signature.planes[0].is_filled == is_filled
