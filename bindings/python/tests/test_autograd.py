"""PyTorch's gradients are right, or there is an error."""

import numpy as np
import pytest
from conftest import need

import cubby

pytestmark = pytest.mark.filterwarnings(
    "ignore:Sparse CSR tensor support", "ignore:.*torch.jit.script"
)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    need("torch", gpu=request.param == "cuda")
    return request.param


@pytest.fixture
def torch():
    return need("torch")


def operands(torch, device):
    keys = torch.arange(2, device=device)
    table = cubby.HashMap("int64", "float32", device=device)
    table.insert(keys, 5)
    store = cubby.EmbeddingStore(1, 1 << 20, device=device)
    store.insert(keys, [[5], [5]])
    return keys, table, store, torch.eye(2, device=device).to_sparse_csr()


def writers(torch, device):
    """Calls that write 5 to each element of a float32 tensor of two."""
    keys, table, store, eye = operands(torch, device)
    fives = torch.full((2,), 5.0, device=device)
    return [
        lambda out: cubby.remap(keys, {0: 5, 1: 5}, out=out),
        lambda out: cubby.remap(keys, table, out=out),
        lambda out: cubby.spmv(eye, fives, out),
        lambda out: cubby.LinearCombinationPlan([eye]).run([1], [fives], out),
        lambda out: cubby.AssemblyPlan((2, 2), keys, keys).run(fives, out),
        lambda out: store.lookup(keys, out[:, None]),
        lambda out: store.lookup_with_tiers(keys, out[:, None]),
        lambda out: store.lookup_pooled(keys[:, None], out=out[:, None]),
    ]


def readers(torch, device):
    """Calls that read a float32 tensor of two."""
    keys, table, store, eye = operands(torch, device)
    return [
        lambda x: cubby.geam(x[0], eye, 1, eye),
        lambda x: cubby.geam(1, eye, x[0], eye),
        lambda x: cubby.linear_combination(x, [eye, eye]),
        lambda x: cubby.spmv(eye, x),
        lambda x: cubby.spmv(eye.double(), x),
        lambda x: cubby.spmv(eye, eye.values(), alpha=x[0]),
        lambda x: cubby.LinearCombinationPlan([eye]).run([x[0]], [eye.values()]),
        lambda x: cubby.LinearCombinationPlan([eye]).run([1], [x]),
        lambda x: cubby.AssemblyPlan((2, 2), keys, keys).run(x),
        lambda x: cubby.remap(keys, (keys, x)),
        lambda x: cubby.remap(keys, {}, x[0]),
        lambda x: table.insert_or_assign(keys, x),
        lambda x: table.lookup(keys, x[0]),
        lambda x: store.accumulate(keys, x[:, None]),
        lambda x: store.lookup_pooled(keys, weights=x),
        lambda x: cubby.EmbeddingStore(2, 1 << 20, default_row=x, device=device),
        lambda x: cubby.group_by(keys, {"total": (x, "sum")}),
        lambda x: cubby.take(x, keys),
        lambda x: cubby.take(x.detach(), keys, x[0]),
    ]


@pytest.mark.parametrize("step", [1, 2])
def test_a_backward_pass_notices_that_its_saved_tensor_was_overwritten(torch, device, step):
    for write in writers(torch, device):
        weights = torch.ones(2, device=device, requires_grad=True)
        saved = torch.ones(2 * step, device=device)[::step]
        loss = (weights * saved).sum()
        write(saved)
        assert saved.tolist() == [5, 5]
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_a_backward_pass_notices_that_its_indices_were_renumbered(torch, device):
    labels = torch.tensor([3, 2], device=device)
    loss = torch.ones(4, device=device, requires_grad=True).gather(0, labels).sum()
    cubby.renumber(labels, out=labels)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("grad_mode", [True, False])
def test_a_tensor_that_needs_a_gradient_is_not_written_to(torch, device, grad_mode):
    out = torch.ones(2, device=device, requires_grad=True)
    for write in writers(torch, device):
        with torch.set_grad_enabled(grad_mode), pytest.raises(TypeError, match="requires a grad"):
            write(out)
    assert out.tolist() == [1, 1]


def test_inference_tensors_can_be_written_to(torch, device):
    with torch.inference_mode():
        for write in writers(torch, device):
            out = torch.ones(2, device=device)
            write(out)
            assert out.tolist() == [5, 5]


def test_an_argument_that_needs_a_gradient_is_refused_unless_under_no_grad(torch, device):
    x = torch.ones(2, device=device, requires_grad=True)
    for read in readers(torch, device):
        with pytest.raises(TypeError, match="requires a gradient"):
            read(x)
        with torch.no_grad():
            read(x)


def test_an_argument_with_a_forward_mode_gradient_is_refused(torch, device):
    forward_ad = torch.autograd.forward_ad
    calls, ones = readers(torch, device), torch.ones(2, device=device)
    with forward_ad.dual_level():
        for read in calls:
            with pytest.raises(TypeError, match="forward-mode gradient"):
                read(forward_ad.make_dual(ones, ones))


def test_numbers_that_need_a_gradient_are_refused_in_a_list_or_a_dict(torch):
    number = torch.ones((), requires_grad=True)
    for call in (
        lambda: cubby.remap(np.array([1]), {1: number}),
        lambda: cubby.HashMap("int64", "float32").insert([1], [number]),
    ):
        with pytest.raises((TypeError, RuntimeError), match="requires.* grad"):
            call()


def test_solve_refuses_times_and_tolerances_that_need_a_gradient(torch):
    need("platformdirs")
    source = "in_i { k = 1 } u_i { y = 1 } F_i { -k * y }"
    one = torch.ones(1, requires_grad=True)
    for arguments in ([[1]], one), ([[1]], [1], 1e-6, one):
        with pytest.raises(TypeError, match="requires a gradient"):
            cubby.solve(source, *arguments, device="cpu")
