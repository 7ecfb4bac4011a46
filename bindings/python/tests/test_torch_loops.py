"""Real training loops with cubby's optimisers, each beside the same loop on PyTorch's module."""

import contextlib
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import need
from torch_helpers import ROWS, WIDTH, assert_close, batch, make, near, rows_of, torch, train

import cubby

checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint
clip_grad_norm_ = torch.nn.utils.clip_grad_norm_
schedulers = torch.optim.lr_scheduler


class Model(torch.nn.Module):
    def __init__(self, table):
        super().__init__()
        self.table, self.head = table, torch.nn.Linear(WIDTH, 1)

    def forward(self, *given):
        return self.head(self.table(*given)).float().square().mean()


class Run:
    """A model and its two optimisers. With cubby's table, the dense one gets every parameter."""

    def __init__(self, table, rule, **settings):
        torch.manual_seed(2)
        self.model = Model(table)
        self.is_ours = isinstance(table, cubby.torch.EmbeddingBag)
        dense = self.model if self.is_ours else self.model.head
        self.dense = torch.optim.SGD(dense.parameters(), 0.02, 0.5, nesterov=True, foreach=True)
        if self.is_ours:
            self.sparse = getattr(cubby.torch, rule)(self.model, **settings)
        else:
            kind = torch.optim.SparseAdam if rule == "Adam" else getattr(torch.optim, rule)
            self.sparse = kind(table.parameters(), **settings)
        self.both = self.dense, self.sparse

    def step(self):
        for each in self.both:
            each.step()

    def zero_grad(self, set_to_none=True):
        for each in self.both:
            each.zero_grad(set_to_none)

    def weights(self):
        table = self.model.table
        return [rows_of(table) if self.is_ours else table.weight, *self.model.head.parameters()]


def compare(device, loop, rule="Adagrad", steps=6, **settings):
    ours = make(device, optimizer=None, mode="sum")
    first = rows_of(ours)
    theirs = torch.nn.EmbeddingBag.from_pretrained(
        first.clone(), freeze=False, mode="sum", sparse=rule == "Adam"
    )
    settings = {"lr": 0.1} | ({} if rule == "SGD" else {"eps": 1e-3}) | settings
    results = []
    for table in ours, theirs:
        run = Run(table, rule, **settings)
        results.append([[loop(run, step) for step in range(steps)], run.weights()])
    near(*results)
    assert not torch.equal(rows_of(ours), first)


def plain(run, step):
    run.zero_grad()
    run.model(*batch()).backward()
    run.step()


def zeroing_after_the_forward_pass(run, step):
    loss = run.model(*batch())
    run.zero_grad(set_to_none=step % 2 == 0)
    loss.backward()
    run.step()


def zeroing_the_model(run, step):
    run.model.zero_grad(set_to_none=step % 2 == 0)
    run.model(*batch()).backward()
    run.step()


def zeroing_only_through_the_dense_optimizer(run, step):
    for _ in range(2):  # The first batch is dropped.
        (run.dense if run.is_ours else run).zero_grad()
        run.model(*batch()).backward()
    run.step()


def each_optimizer_in_turn(run, step):
    run.model(*batch()).backward()
    for each in run.both:
        each.step()
        each.zero_grad()


def skipping_the_dense_step(run, step):
    run.model(*batch()).backward()
    for each in run.both:
        if each is run.sparse or step % 2:
            each.step()
        each.zero_grad()


def accumulating(run, step):
    for _ in range(3):
        run.model(*batch()).backward()
    run.step()
    run.zero_grad()


def stepping_the_table_less_often(run, step):
    run.model(*batch()).backward()
    for each in run.both[: 2 if step % 3 == 2 else 1]:
        each.step()
        each.zero_grad()


def never_zeroing(run, step):
    (run.model(*batch()) / 10).backward()
    run.sparse.step()


def stepping_with_no_gradient(run, step):
    plain(run, step)
    run.model.zero_grad()
    run.step()


def with_a_closure(run, step):
    def closure():
        run.zero_grad()
        loss = run.model(*batch())
        loss.backward()
        return loss

    return run.sparse.step(closure)


def in_eval_mode(run, step):
    run.model.eval()
    plain(run, step)


def freezing_through_the_parent(run, step):
    run.model.requires_grad_(step % 3 == 1).head.requires_grad_()
    plain(run, step)


def after_a_pass_that_fails(run, step):
    run.zero_grad()
    weights = torch.ones(100, requires_grad=True).clone()
    weights.register_hook(lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run.model(*batch(), weights).backward()
    plain(run, step)


def asking_only_for_other_gradients(run, step):
    run.zero_grad()
    weights = torch.rand(100, requires_grad=True)
    run.model(*batch()).backward()
    found = torch.autograd.grad(run.model(*batch(), weights), weights)
    run.model(*batch(), weights).backward(inputs=[run.model.head.weight])
    run.step()
    return found


def with_a_schedule(run, step):
    if step == 0:
        run.scheduler = schedulers.OneCycleLR(
            run.sparse, 0.3, 6, cycle_momentum="betas" in run.sparse.defaults
        )
    plain(run, step)
    run.scheduler.step()


@pytest.mark.filterwarnings("ignore:Sparse invariant")
@pytest.mark.parametrize("rule", ["SGD", "Adagrad", "Adam"])
@pytest.mark.parametrize(
    "loop",
    [
        plain,
        zeroing_after_the_forward_pass,
        zeroing_the_model,
        zeroing_only_through_the_dense_optimizer,
        each_optimizer_in_turn,
        skipping_the_dense_step,
        accumulating,
        stepping_the_table_less_often,
        never_zeroing,
        stepping_with_no_gradient,
        with_a_closure,
        in_eval_mode,
        freezing_through_the_parent,
        after_a_pass_that_fails,
        asking_only_for_other_gradients,
        with_a_schedule,
    ],
)
def test_a_loop_matches_pytorch(device, loop, rule):
    compare(device, loop, rule)


@pytest.mark.parametrize("limit", [0.01, 2, 1000])
@pytest.mark.parametrize("clip", [clip_grad_norm_, torch.nn.utils.clip_grad_value_])
def test_clipping_matches_pytorch(device, clip, limit):
    def loop(run, step):
        run.zero_grad()
        norms = []
        for _ in range(1 + step % 2):
            run.model(*batch()).backward()
            norms.append(clip(run.model.parameters(), limit))
        run.step()
        return norms

    compare(device, loop, "SGD")


@pytest.mark.parametrize("first_scale", [1000.0, 2.0**100])
@pytest.mark.parametrize("clips", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_a_grad_scaler_matches_pytorch(device, first_scale, clips, order):
    def loop(run, step):
        if step == 0:
            run.scaler = torch.amp.GradScaler(device, first_scale, growth_interval=2)
        run.zero_grad()
        for _ in range(2):
            run.scaler.scale(run.model(*batch()) * (torch.inf if step == 2 else 1)).backward()
        if clips:
            for each in run.both[::order]:
                run.scaler.unscale_(each)
            clip_grad_norm_(run.model.parameters(), 1)
        for each in run.both[::order]:
            run.scaler.step(each)
        run.scaler.update()
        return run.scaler.get_scale()

    compare(device, loop, "SGD")


def test_a_grad_scaler_steps_exactly_and_skips_an_overflow(device):
    ids, scaler = torch.tensor([0]), torch.amp.GradScaler(device)
    for kind, factor, expected in (cubby.torch.SGD, 1, 0.9), (cubby.torch.Adam, torch.inf, 1):
        module = cubby.torch.Embedding.from_pretrained(torch.ones(1, 1), freeze=False)
        optimizer = kind(module, lr=0.1)
        with torch.autocast(device, torch.float16):
            scaler.scale(module(ids).sum() * factor).backward()
        scaler.step(optimizer)
        scaler.update()
        assert module(ids) == torch.tensor(expected)


def test_a_skipped_step_is_not_kept_for_the_next(device):
    def loop(run, step):
        if step == 0:
            run.scaler = torch.amp.GradScaler(device, 4.0)
        (run.dense if run.is_ours else run).zero_grad()
        pooled = run.model.table(*batch())
        if step == 1:
            pooled.register_hook(lambda gradient: gradient * torch.inf)
        run.scaler.scale(run.model.head(pooled).square().mean()).backward()
        for each in run.both:
            run.scaler.step(each)
        run.scaler.update()

    compare(device, loop, "SGD")


@pytest.mark.parametrize(
    ("gradient", "change", "step"),
    [
        ([1e12, 1], lambda grad: grad.clamp_(-0.5, 0.5), [0.5, 0.5]),
        ([torch.inf, 0.25], lambda grad: grad.clamp_(-0.5, 0.5), [0.5, 0.25]),
        ([1e-20, 0], lambda grad: grad.mul_(-(2.0**-30)), [-1e-20 * 2.0**-30, 0]),
        ([torch.nan, 1], lambda grad: grad.zero_(), [0, 0]),
        ([torch.nan, 1], lambda grad: grad.nan_to_num_(), None),
        ([1, 1], lambda grad: grad.add_(1e-9), None),
        ([1, 1], lambda grad: grad.copy_(grad.half()), None),
    ],
)
def test_a_change_to_the_proxy_is_followed_or_refused(device, gradient, change, step):
    module, ids = cubby.torch.Embedding.from_pretrained(torch.zeros(1, 2), False), torch.tensor(0)
    optimizer = cubby.torch.SGD(module, 1)
    module(ids).backward(torch.tensor(gradient).float())
    change(module.proxy.grad)
    with contextlib.nullcontext() if step else pytest.raises(RuntimeError, match="only be zeroed"):
        optimizer.step()
        module.flush()
    assert_close(-module(ids), torch.tensor(step or [0, 0]).float(), rtol=1e-6, atol=0)


def test_a_module_may_change_its_type_before_the_backward_pass(device):
    module = make(device, cubby.torch.Embedding, lr=1, init_std=0)
    out = module(torch.tensor(0))
    module.half()
    out.sum().backward()
    assert module(torch.tensor(0)).tolist() == [-1] * WIDTH


@pytest.mark.parametrize("rule", ["SGD", "Adagrad"])
def test_weight_decay_matches_pytorch_on_the_rows_that_are_used(device, rule):
    def loop(run, step):
        run.zero_grad()
        run.model(torch.randperm(ROWS).view(-1, 2)).backward()
        run.step()

    compare(device, loop, rule, weight_decay=0.1)


def test_rowwise_adagrad_and_groups(device):
    tables = [make(device, cubby.torch.Embedding, 2, None, init_std=0) for _ in range(2)]
    groups = [{"params": tables[0]}, {"params": tables[1].parameters(), "lr": torch.tensor(2.0)}]
    optimizer, ids = cubby.torch.RowwiseAdagrad(groups, lr=1, eps=0), torch.tensor([7])
    sum(each(ids) for each in tables).backward(torch.tensor([[1.0, 7.0]]))
    optimizer.step()
    assert_close(torch.cat([each(ids) for each in tables]), -torch.tensor([[0.2, 1.4], [0.4, 2.8]]))


def test_stochastic_rounding_keeps_small_updates(device):
    module = cubby.torch.Embedding.from_pretrained(torch.ones(1, 4096).bfloat16(), freeze=False)
    optimizer = cubby.torch.SGD(module, 1e-3, stochastic_rounding=True)
    module(torch.tensor([0])).sum().backward()
    optimizer.step()
    assert module(torch.tensor([0])).float().mean().item() == pytest.approx(0.999, abs=2e-4)


@pytest.fixture(params=["own step", "optimizer"])
def pair(request, device):
    """cubby's table and PyTorch's, and a check that a step at the rate 0.1 keeps them equal."""
    is_own = request.param == "own step"
    ours = make(device, mode="sum", optimizer=None, lr=0.1 if is_own else None)
    theirs = torch.nn.EmbeddingBag.from_pretrained(rows_of(ours), freeze=False, mode="sum")
    optimizers = [torch.optim.SGD(theirs.parameters(), 0.1)]
    optimizers += [] if is_own else [cubby.torch.SGD(ours, 0.1)]

    def check():
        assert theirs.weight.grad.any()
        for each in optimizers:
            each.step()
            each.zero_grad()
        near(rows_of(ours), theirs.weight.detach())

    return ours, theirs, check


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_compiled_pass_counts_equal_lookups_twice(pair, backend):
    *tables, check = pair
    twice = torch.compile(lambda m, i: (m(i) + m(i)).sum(), backend=backend, fullgraph=True)
    for samples in 3, 5, 7:
        ids = torch.randint(ROWS, (samples, 4))
        twice(tables[0], ids).backward()
        (2 * tables[1](ids)).sum().backward()
        check()
    torch.compiler.reset()


@pytest.mark.parametrize("reentrant", [True, False])
@pytest.mark.parametrize("outside", [0, 1])
def test_checkpoints_give_every_gradient(pair, reentrant, outside):
    *tables, check = pair
    ids, found = torch.randint(5, (3, 2)), []
    for table in tables:

        def layer(x, table=table):
            return x * table(ids)

        def nested(x):
            return checkpoint(layer, x, use_reentrant=reentrant).tanh()

        y = x = torch.ones(3, WIDTH, requires_grad=True)
        y = layer(y) if outside else y
        y = checkpoint(
            nested, checkpoint(layer, y, use_reentrant=reentrant), use_reentrant=reentrant
        )
        (layer(y) if outside else y).sum().backward()
        found.append(x.grad)
    near(*found)
    check()


def test_threads_give_every_gradient(pair, device):
    *tables, check = pair
    ids, start = torch.randint(ROWS, (2, 50, 20, 2)), threading.Barrier(2)

    def work(table, batches):
        for each in batches:
            loss = (table(each).sum() + table(each).sum()) / 50
            start.wait(60)
            loss.backward()

    for table in tables:
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(work, [table] * 2, ids))
    check()


def test_each_use_of_a_table_has_its_own_pooling(pair):
    *tables, check = pair
    given = batch()
    for table in tables:
        loss = 0
        for table.mode in "sum", "mean", "max":
            loss += table(*given).square().sum()
        loss.backward()
    check()


def test_a_penalty_on_all_parameters_does_not_disturb_the_gradient(pair):
    ours, theirs, check = pair
    torch.nn.init.ones_(ours.proxy)
    given = batch()
    for table in ours, theirs:
        table(*given).sum().backward()
    ours.proxy.square().sum().backward()
    check()


@pytest.mark.parametrize("compiles", [False, True])
def test_gradients_that_no_step_will_use_are_not_kept(pair, compiles):
    table, weights = pair[0], torch.ones(100, requires_grad=True)
    forward = torch.compile(table, backend="aot_eager") if compiles else table

    def tensors():
        gc.collect()
        return sum(type(each) is torch.Tensor for each in gc.get_objects())

    counts = []
    for _ in range(2):
        for _ in range(5):
            torch.autograd.grad(forward(*batch(), weights).sum(), weights)
            failing = weights.clone()
            failing.register_hook(lambda _: 1 / 0)
            with contextlib.suppress(ZeroDivisionError):
                table(*batch(), failing).sum().backward()
            table.zero_grad()
        counts.append(tensors())
    assert counts[0] == counts[1] and table.num_rows == 0


def test_a_module_is_freed_with_no_garbage_collection(device):
    module = make(device)
    module(*batch()).sum().backward()
    store = weakref.ref(module.trainer.store)
    del module
    assert store() is None


def test_a_parent_freezes_a_module_that_takes_its_own_steps(device):
    model = Model(make(device)).requires_grad_(False)
    model.head.requires_grad_()
    model(*batch()).backward()
    assert model.table.num_rows == 0


@pytest.mark.parametrize("uses", [1, 2])
@pytest.mark.parametrize("bad", [torch.inf, torch.nan])
def test_a_module_never_applies_a_gradient_that_is_not_finite(device, uses, bad):
    module, ids = make(device, optimizer="adam"), torch.tensor([[1], [2]])
    with pytest.raises(ValueError, match="not finite"):
        out = sum(module(ids) for _ in range(uses))
        (out * torch.tensor([[1], [bad]])).sum().backward()
        module.flush()
    assert module.num_rows == 0
    module(ids).sum().backward()
    assert rows_of(module).isfinite().all() and module.num_rows == 2


def test_what_would_be_silently_wrong_is_refused(device):
    own, bare, ids = make(device), make(device, optimizer=None), torch.tensor([[1]])
    with pytest.raises(RuntimeError, match="cubby.torch.SGD"), torch.autocast(device, torch.half):
        own(ids)
    with pytest.raises(RuntimeError, match="has no optimiser"):
        bare(ids).sum().backward()
    with pytest.raises(TypeError, match="AveragedModel"):
        torch.optim.swa_utils.AveragedModel(Model(own))
    for strict in False, True:
        with pytest.raises(RuntimeError, match="cannot be exported"):
            torch.export.export(own, (ids,), strict=strict)
    with pytest.raises(RuntimeError, match="autograd.grad"):
        torch.autograd.grad(own(ids).sum(), list(own.parameters()))
    with pytest.raises(RuntimeError, match="replaced"):
        torch.func.functional_call(own, {"proxy": torch.zeros(3, requires_grad=True)}, ids)
    with pytest.raises(TypeError, match="only its tables"):
        cubby.torch.SGD(Model(own).parameters())
    with pytest.raises(ValueError, match="no cubby table"):
        cubby.torch.SGD(torch.nn.Linear(1, 1))
    with pytest.raises(TypeError, match="set_rows"):
        own.weight = torch.nn.Parameter(torch.ones(2, WIDTH))
    older = cubby.torch.Adam(bare)
    cubby.torch.SGD(bare)
    with pytest.raises(RuntimeError, match="later optimiser"):
        older.step()
    with pytest.raises(ValueError, match="param_groups"):
        bare.lr = 1
    assert own.num_rows == bare.num_rows == 0


def test_a_hook_on_the_proxy_may_only_watch(device):
    module, seen = make(device, optimizer=None), []
    optimizer = cubby.torch.SGD(module)
    module.proxy.register_hook(seen.append)
    with module.proxy.register_hook(torch.neg), pytest.raises(RuntimeError, match="a hook cannot"):
        module(*batch()).sum().backward()
    stepping = module.proxy.register_post_accumulate_grad_hook(lambda _: optimizer.step())
    with stepping, pytest.raises(RuntimeError, match="until its backward pass has ended"):
        module(*batch()).sum().backward()
    assert module.num_rows == 0
    assert train(module, 1, optimizer).num_rows > 0 and len(seen) == 3


def test_a_dense_optimizer_has_the_state_that_it_would_have_with_no_table(device):
    model = Model(make(device))
    alone = torch.optim.Adam(model.head.named_parameters("head")).state_dict()
    assert torch.optim.Adam(model.named_parameters()).state_dict() == alone


@pytest.mark.parametrize("is_own", [True, False])
def test_a_step_in_a_graph(is_own):
    need(gpu=True)
    with torch.device("cuda"):
        ids, graph, rows = torch.randint(ROWS, (5, 30, 2)), torch.cuda.CUDAGraph(), []
        for captures in False, True:
            module = make("cuda", optimizer="adam" if is_own else None, seed=1)
            optimizer, static = None if is_own else cubby.torch.Adam(module), ids[0].clone()

            def step(module=module, optimizer=optimizer, static=static):
                module.zero_grad()
                (module(static) * module(static + 1)).sum().backward()
                if optimizer:
                    clip_grad_norm_(module.parameters(), 1)
                    optimizer.step()

            step()
            if captures:
                with torch.cuda.graph(graph):
                    step()
            for each in ids:
                static.copy_(each)
                graph.replay() if captures else step()
            module.flush()
            rows.append(rows_of(module))
        assert torch.equal(*rows)


def test_a_graph_with_the_step_outside_it_and_what_that_refuses():
    need(gpu=True)
    with torch.device("cuda"):
        module = make("cuda", cubby.torch.Embedding, optimizer=None, init_std=0)
        optimizer, ids = cubby.torch.SGD(module, 1), torch.tensor([0])
        module(ids).sum().backward()
        refused = pytest.raises(RuntimeError, match="inside and outside")
        with torch.cuda.graph(torch.cuda.CUDAGraph()), refused:
            module(ids).sum().backward()
        optimizer.zero_grad()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            module(ids).sum().backward()
        for _ in range(3):
            graph.replay()
            optimizer.step()
            optimizer.zero_grad(set_to_none=False)
        with pytest.raises(RuntimeError, match="inside and outside"):
            module(ids).sum().backward()
        assert module(ids)[0, 0] == -3


def test_lookups_on_other_streams(pair, device):
    need(gpu=True)
    if device == "cpu":
        pytest.skip("the CPU has no streams")
    *tables, check = pair
    batches, streams = [batch(), batch()], [torch.cuda.Stream(), torch.cuda.Stream()]
    for table in tables:
        pooled = []
        for given, stream in zip(batches, streams, strict=True):
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                pooled.append(table(*given))
            torch.cuda.current_stream().wait_stream(stream)
        (pooled[0] * pooled[1]).sum().backward()
    check()
