"""Each standard kernel, simulated, against PyTorch's or Transformers' own implementation."""

import itertools
from types import SimpleNamespace

import pytest

import tensorc

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
F, models = torch.nn.functional, transformers.models

pytestmark = pytest.mark.filterwarnings("error::tensorc.CompileWarning")
BF16 = 2.0**-7


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def load(name, target, **defines):
    library, kernel = name.split(".")
    return tensorc.load(f"std.{library}", kernel, target=target, defines=defines)


def bf16(*shape, scale=1.0):
    return (torch.randn(shape) * scale).bfloat16()


def i32(values):
    return torch.as_tensor(values, dtype=torch.int32)


def starts(lengths):
    return i32([0, *itertools.accumulate(lengths)])


def spans(lengths):
    return [slice(*pair) for pair in itertools.pairwise(starts(lengths).tolist())]


def assert_near(found, wanted, roundings=1):
    """Within some roundings to bf16 of each value, or of a typical one."""
    typical = float(wanted.detach().float().square().mean().sqrt())
    slack = roundings * BF16
    torch.testing.assert_close(found.float(), wanted.float(), rtol=slack, atol=slack * typical)


def fp8(*shape):
    codes = torch.randn(shape).to(torch.float8_e4m3fn)
    return tensorc.Quantized(codes, tensor_scale=torch.tensor(0.75)), codes.float() * 0.75


def test_linear():
    x, (w, meaning), bias, residual = bf16(19, 200), fp8(70, 200), bf16(70), bf16(19, 70)
    linear = load("linear.linear", "sm_90a", W="TensorFP8", ACTIVATION="GELU", N=70, K=200)
    product = x.float() @ meaning.T
    assert_near(linear(x, w, bias, residual), F.gelu(product + bias) + residual)
    assert_near(linear(x, w), F.gelu(product))
    compiled = torch.compile(lambda x: linear(x, w), fullgraph=True, backend="aot_eager")
    assert_near(compiled(x), F.gelu(product))


def test_reorder_and_embedding():
    x, order, scale = bf16(5, 70), torch.randperm(70), torch.rand(70)
    reordered = load("linear.reorder", "sm_80")(x, order.int(), scale)
    assert torch.equal(reordered, (x * scale).bfloat16()[:, order])
    (w, meaning), ids = fp8(9, 40), torch.tensor([8, 0, 8])
    rows = load("linear.embedding", "sm_80", W="TensorFP8")(ids, w)
    assert torch.equal(rows, F.embedding(ids, meaning).bfloat16())


def test_gated_mlp():
    config = transformers.LlamaConfig(hidden_size=64, intermediate_size=136, num_attention_heads=2)
    mlp, x = models.llama.modeling_llama.LlamaMLP(config).bfloat16(), bf16(21, 64)
    weights = [layer.weight for layer in (mlp.gate_proj, mlp.up_proj, mlp.down_proj)]
    found = load("mlp.gated_mlp", "sm_100a", M=21, N=136, K=64)(x, *weights)
    assert_near(found, mlp.float()(x.float()), 2)


@pytest.mark.parametrize("renormalize", [True, False])
def test_route(renormalize):
    logits = torch.randn(37, 12)
    route = load("experts.topk_softmax", "sm_89", EXPERTS=12, TOP=3, RENORMALIZE=renormalize)
    weights, ids = route(logits)
    best = logits.softmax(-1).topk(3)
    assert torch.equal(ids.long(), best.indices)
    torch.testing.assert_close(weights, F.normalize(best.values, 1) if renormalize else best.values)


def test_experts():
    config = transformers.Qwen3MoeConfig(hidden_size=64, moe_intermediate_size=48, num_experts=5)
    layer = models.qwen3_moe.modeling_qwen3_moe.Qwen3MoeExperts(config)
    gate_up, down = bf16(5, 96, 64, scale=0.1), bf16(5, 64, 48, scale=0.1)
    layer.load_state_dict({"gate_up_proj": gate_up, "down_proj": down})
    x, weights, ids = bf16(75, 64), torch.rand(75, 2), torch.rand(75, 4).topk(2).indices
    wanted = layer(x.float(), ids, weights * (ids != 2))
    ids[ids == 2] = -1  # an expert of another rank; nobody picks the last one
    experts = load("experts.experts", "sm_90a", TOP=2, N=48, K=64)
    assert_near(experts(x, *gate_up.chunk(2, 1), down, weights, ids.int()), wanted, 2)


def attention(q, k, v, window_left=None, soft_cap=None, sinks=None, causal=True):
    """One sequence of [tokens, heads, D], through Gemma 2's soft cap or gpt-oss's sinks."""
    ahead = torch.arange(len(k)) - (torch.arange(len(q))[:, None] + len(k) - len(q))
    hidden = (ahead > 0) & causal | (ahead < -(len(k) if window_left is None else window_left))
    groups = q.shape[1] // k.shape[1]
    module = SimpleNamespace(num_key_value_groups=groups, sinks=sinks, training=False)
    model = models.gemma2.modeling_gemma2 if sinks is None else models.gpt_oss.modeling_gpt_oss
    operands = [each.float().transpose(0, 1)[None] for each in (q, k, v)]
    mask = torch.where(hidden, -torch.inf, 0)
    return model.eager_attention_forward(module, *operands, mask, scaling=0.2, softcap=soft_cap)[0][
        0
    ]


SINKS = {"sinks": torch.tensor([0.5, 3.0, -1.0, 2.0]), "window_left": 37}


@pytest.mark.parametrize(
    ("target", "causal", "options"),
    [("sm_90a", True, SINKS), ("sm_80", True, {"soft_cap": 2.0}), ("sm_100a", False, {})],
)
def test_prefill(target, causal, options):
    queries, keys = [140, 0, 1, 20], [140, 3, 9, 75]
    q, k, v = bf16(161, 4, 64), bf16(227, 2, 64), bf16(227, 2, 64)
    prefill = load("attention.prefill", target, HEADS=4, KV_HEADS=2, D=64, CAUSAL=causal)
    found = prefill(q, k, v, starts(queries), starts(keys), 0.2, **options)
    for i, j in zip(spans(queries), spans(keys), strict=True):
        if i.start < i.stop:
            assert_near(found[i], attention(q[i], k[j], v[j], causal=causal, **options), 2)


@pytest.mark.parametrize(("target", "options"), [("sm_90a", SINKS), ("sm_120a", {"soft_cap": 2.0})])
def test_decode(target, options):
    lengths, table = [150, 0, 17], torch.randperm(30).reshape(3, 10)
    q, (keys, k), (values, v) = bf16(3, 4, 64), fp8(30, 16, 2, 64), fp8(30, 16, 2, 64)
    decode = load("attention.decode", target, HEADS=4, KV_HEADS=2, D=64, Cache="TensorFP8")
    found = decode(q, keys, values, table.int(), i32(lengths), 0.2, **options)
    assert not found[1].any()
    for b in (0, 2):
        cached = [each[table[b]].flatten(0, 1)[: lengths[b]] for each in (k, v)]
        assert_near(found[b], attention(q[b, None], *cached, **options)[0], 2)


def test_mla():
    q, cache, table = bf16(2, 16, 576), bf16(4, 64, 576), torch.tensor([[3, 0], [1, 2]])
    found = load("attention.mla", "sm_90a", PAGE=64, H=16)(
        q, cache, table.int(), i32([70, 5]), 0.05
    )
    for b, length in enumerate([70, 5]):
        rows = cache[table[b]].flatten(0, 1)[:length].float()
        wanted = F.scaled_dot_product_attention(q[b].float(), rows, rows[:, :512], scale=0.05)
        assert_near(found[b], wanted, 2)


@pytest.mark.parametrize(("neox", "rotary"), [(True, 96), (False, 32)])
def test_rope_and_cache(neox, rotary):
    q, k, v = bf16(5, 6, 96), bf16(5, 2, 96), bf16(5, 2, 96)
    positions, slots = torch.tensor([0, 7, 3, 49, 2]), torch.tensor([17, 3, -1, 31, 0])
    angles = torch.arange(50)[:, None] * 100 ** -torch.linspace(0, 1, rotary // 2)
    cos, sin = (each[None, positions].repeat(1, 1, 2) for each in (angles.cos(), angles.sin()))
    model = models.gpt_neox.modeling_gpt_neox if neox else models.glm.modeling_glm
    wanted_q, wanted_k = model.apply_rotary_pos_emb(q[None].float(), k[None].float(), cos, sin, 2)
    table, alone = torch.cat([angles.cos(), angles.sin()], 1), q.clone()
    caches = [torch.zeros(2, 16, 2, 96, dtype=torch.bfloat16) for _ in "kv"]
    settings = {"D": 96, "ROTARY": rotary, "NEOX": neox}
    load("rope.rope_and_cache", "sm_80", **settings)(q, k, v, positions, table, slots, *caches)
    assert_near(q, wanted_q[0])
    assert torch.equal(load("rope.rope", "sm_80", **settings)(alone, positions, table), q)
    for cache, rows in zip(caches, (wanted_k[0], v.float()), strict=True):
        wanted = torch.zeros(32, 2, 96).index_copy(0, slots[slots >= 0], rows[slots >= 0])
        assert_near(cache.flatten(0, 1), wanted)


def test_norms():
    x, residual, weight, bias = bf16(3, 1100) + 2, bf16(3, 1100), bf16(1100), bf16(1100)
    rms_norm, stream = load("norm.rms_norm", "sm_90a"), x + residual
    assert_near(rms_norm(x, weight, 0.01), F.rms_norm(x.float(), [1100], weight.float(), 0.01))
    _, y = rms_norm(x, weight, 0.01, added := residual.clone())
    assert torch.equal(added, stream)
    assert_near(y, F.rms_norm(stream.float(), [1100], weight.float(), 0.01))
    _, y = load("norm.layer_norm", "sm_80")(x, weight, 0.01, bias, residual)
    assert_near(y, F.layer_norm(stream.float(), [1100], weight.float(), bias.float(), 0.01))


def test_quantizers():
    x = bf16(3, 256) * torch.tensor([[1], [0], [300]])
    for kernel, block in (("per_token", 256), ("per_block", 128)):
        y, blocks = load(f"quantize.{kernel}", "sm_89")(x), x.float().unflatten(1, (-1, block))
        scales = blocks.abs().amax(2)[::2] / 448
        torch.testing.assert_close(y.scales[::2].reshape(2, -1), scales)
        meaning = y.values.float().unflatten(1, (-1, block)) * y.scales.reshape(3, -1, 1)
        torch.testing.assert_close(meaning, blocks, rtol=2.0**-4, atol=1e-2)
    y = load("quantize.nvfp4", "sm_100a")(x)
    torch.testing.assert_close(y.tensor_scale.squeeze(), x.float().abs().max() / (6 * 448))
    assert y.scales.float().max() == 448


@pytest.mark.parametrize("size", [32, 512])
def test_hadamard(size):
    x, matrix = bf16(9, 1024), torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1], [1, -1]]), matrix)
    wanted = (x.float().reshape(-1, size) @ matrix / size**0.5).reshape(x.shape)
    assert_near(load("quantize.hadamard", "sm_90a", SIZE=size)(x), wanted)


def test_sampling_has_the_distribution_that_transformers_filters_leave():
    draws, logits = 400, torch.randn(1, 50) * 2
    settings = [(1.5, 0, 1.0, 0.0), (0.8, 6, 0.85, 0.0), (2.0, 0, 0.6, 0.1)]
    sample = load("sampling.sample", "sm_80", STEP=32, WARPS=1)
    for temperature, top_k, top_p, min_p in settings:
        filters = [transformers.TemperatureLogitsWarper(temperature)]
        filters += [
            transformers.MinPLogitsWarper(min_p),
            transformers.TopKLogitsWarper(top_k or 50),
        ]
        filters += [transformers.TopPLogitsWarper(top_p)]
        wanted = transformers.LogitsProcessorList(filters)(None, logits).softmax(1)[0] * draws
        options = [torch.full((draws,), each) for each in (temperature, top_k, top_p, min_p)]
        options[1] = options[1].int()
        tokens = sample(logits.expand(draws, 50), 7, torch.zeros(draws, dtype=torch.long), *options)
        counts = tokens.bincount(minlength=50)
        assert not counts[wanted == 0].any()
        assert ((counts - wanted).abs() <= 4 * wanted.sqrt() + 1).all()


def test_sampling_is_greedy_without_heat_and_follows_its_offset():
    logits = torch.randn(2, 9000)
    logits[0, [5000, 8000]] = 9
    sample, heat = load("sampling.sample", "sm_90a"), torch.tensor([0.0, 1.0])
    tokens = [sample(logits, 1, torch.full((2,), n), heat).tolist() for n in (0, 1, 0)]
    assert tokens[0] == tokens[2] != tokens[1] and tokens[1][0] == 5000


LENGTHS = [70, 0, 2]


def test_causal_conv():
    x, weight, bias, state = bf16(72, 40), bf16(40, 4), bf16(40), bf16(3, 3, 40)
    conv = load("recurrent.causal_conv", "sm_80")
    after, y = conv(x, weight, starts(LENGTHS), bias, state.clone())
    for b, span in enumerate(spans(LENGTHS)):
        tokens = torch.cat([state[b], x[span]])
        assert torch.equal(after[b], tokens[-3:])
        if LENGTHS[b]:
            wanted = F.conv1d(tokens.float().T, weight[:, None].float(), bias.float(), groups=40)
            assert_near(y[span], F.silu(wanted).T)


def test_mamba2_in_two_calls():
    sizes = {"num_heads": 2, "head_dim": 64, "state_size": 64, "n_groups": 1, "hidden_size": 64}
    mixer, seen = (
        models.mamba2.modeling_mamba2.Mamba2Mixer(transformers.Mamba2Config(**sizes), 0),
        {},
    )
    mixer.requires_grad_(False).dt_bias.fill_(-2)
    mixer.in_proj.register_forward_hook(lambda _, __, out: out.bfloat16().float())
    mixer.in_proj.register_forward_hook(lambda _, __, out: seen.update(dt=out[0, :, -2:]))
    mixer.act.register_forward_hook(
        lambda _, __, out: seen.setdefault("xbc", out.bfloat16()).float()
    )
    mixer.norm.register_forward_pre_hook(lambda _, inputs: seen.update(y=inputs[0][0]))
    mixer(torch.randn(1, 100, 64) * 4)
    x, b, c = (
        each.unflatten(1, (-1, 64)) for each in seen["xbc"].reshape(100, -1).split([128, 64, 64], 1)
    )
    scan, state = load("recurrent.mamba2", "sm_90a", STATE=64), torch.zeros(1, 2, 64, 64)
    dt, a = seen["dt"].bfloat16(), -mixer.A_log.exp()
    for span in (slice(0, 70), slice(70, 100)):
        start = i32([span.start, span.stop])
        _, y = scan(x, dt, a, b, c, start, mixer.D, mixer.dt_bias, state)
        assert_near(y[span].flatten(1), seen["y"][span], 3)


def test_gated_delta_rule():
    q, k = (F.normalize(torch.randn(72, 1, 64) + 1, dim=-1).bfloat16() for _ in "qk")
    v, g, beta = bf16(72, 2, 64), -torch.rand(72, 2) / 8, torch.rand(72, 2).bfloat16()
    state, rule = (
        torch.randn(3, 2, 64, 64),
        load("recurrent.gated_delta_rule", "sm_90a", DK=64, DV=64),
    )
    after, o = rule(q, k, v, g, beta, starts(LENGTHS), 1 / 8, state.clone())
    for s, span in list(enumerate(spans(LENGTHS)))[::2]:
        operands = [
            each[None, span].float() for each in (q.repeat(1, 2, 1), k.repeat(1, 2, 1), v, g, beta)
        ]
        wanted, final = models.qwen3_next.modeling_qwen3_next.torch_recurrent_gated_delta_rule(
            *operands, initial_state=state[None, s], output_final_state=True
        )
        assert_near(o[span], wanted[0], 4)
        assert_near(after[s], final[0], 4)
