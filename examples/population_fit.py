"""Fits a population pharmacokinetic model, by gradients through `cubby.solve`.

The subjects are generated, each with their own doses and sampling times. The drug is absorbed from
the gut and cleared by an enzyme that saturates, so the model has no closed form. The fit is a joint
estimate of the typical values and of each subject's deviation from them.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import torch
from torch import Tensor
from tqdm import tqdm

import cubby

SOURCE = """
in_i { absorption = 1, volume = 1, vmax = 1, km = 1 }
u_i { gut = 0, blood = 0 }
level { blood / volume }
F_i { -absorption * gut, absorption * gut - vmax * level / (km + level) }
out { log(level) }
"""
TYPICAL = {"absorption": 0.9, "volume": 30.0, "vmax": 20.0, "km": 4.0}
# The standard deviations of the logarithms: between subjects, and of a measurement.
SPREAD = 0.15
NOISE = 0.03
MOST_SAMPLES = 12
HOURS = 48


@dataclass
class Study:
    doses: dict[str, Any]
    # A row for each subject, padded with NaN.
    times: Tensor

    def log_levels(self, log_inputs: Tensor, times: Tensor | None = None) -> Tensor:
        at = self.times if times is None else times
        run = cubby.solve(SOURCE, log_inputs.exp(), at, doses=self.doses, method="tsit5")
        return run.outputs[..., 0]


def design(subjects: int) -> Study:
    """Three doses of one size for each subject, the later two at about 12 and 24 hours."""
    dose_times = torch.arange(3) * (11 + 2 * torch.rand(subjects, 1))
    doses = {
        "member": torch.arange(subjects).repeat_interleave(3),
        "time": dose_times.flatten(),
        "state": "gut",
        "amount": (50 + 350 * torch.rand(subjects)).repeat_interleave(3),
    }
    times = (0.25 + (HOURS - 0.25) * torch.rand(subjects, MOST_SAMPLES) ** 2).sort().values
    samples = torch.randint(MOST_SAMPLES - 4, MOST_SAMPLES + 1, (subjects, 1))
    return Study(doses, times.where(torch.arange(MOST_SAMPLES) < samples, torch.nan))


def fit(study: Study, observed: Tensor, iterations: int) -> Tensor:
    """Returns each subject's log inputs, from a guess that is off by a factor of two."""
    guess = (torch.tensor(list(TYPICAL.values())) * torch.tensor([2, 0.5, 0.5, 2])).log()
    log_inputs = guess.to(observed).repeat(len(observed), 1).requires_grad_()
    optimizer = torch.optim.Adam([log_inputs], lr=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, iterations)
    for _ in (bar := tqdm(range(iterations), unit=" solves")):
        optimizer.zero_grad()
        misfit = ((study.log_levels(log_inputs) - observed) / NOISE).square().nansum()
        deviation = ((log_inputs - log_inputs.mean(0)) / SPREAD).square().sum()
        torch.autograd.backward(misfit + deviation)
        optimizer.step()
        schedule.step()
        bar.set_postfix(misfit=f"{misfit.item() / len(observed):.1f}", refresh=False)
    return log_inputs.detach()


def plot(study: Study, observed: Tensor, truth: Tensor, fitted: Tensor, path: Path) -> None:
    figure, (curves, scatter) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    hours = torch.linspace(0.05, HOURS, 200)
    levels = study.log_levels(fitted, hours).exp().cpu()
    for subject in range(min(4, len(fitted))):
        (line,) = curves.plot(hours, levels[subject])
        curves.plot(study.times[subject], observed[subject].exp().cpu(), "o", c=line.get_color())
    curves.set(title="Four subjects", xlabel="hours", ylabel="level in the blood")
    for i, name in enumerate(TYPICAL):
        scatter.loglog(truth[:, i].exp().cpu(), fitted[:, i].exp().cpu(), ".", ms=2, label=name)
    scatter.set(title="Every subject's inputs", xlabel="true", ylabel="fitted")
    scatter.legend()
    figure.savefig(path)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, default=10_000 if cubby.gpu_available() else 200)
    parser.add_argument("--iterations", type=int, default=400)
    parser.add_argument("--plot", type=Path, default=Path("population_fit.png"))
    settings = parser.parse_args(arguments)
    device = "cuda" if cubby.gpu_available() else "cpu"
    print(f"Fitting {settings.subjects} subjects on the {'GPU' if device == 'cuda' else 'CPU'}.")

    torch.manual_seed(0)
    study = design(settings.subjects)
    typical = torch.tensor(list(TYPICAL.values()), dtype=torch.float64)
    truth = (typical.log() + SPREAD * torch.randn(settings.subjects, len(TYPICAL))).to(device)
    observed = study.log_levels(truth)
    observed += NOISE * torch.randn_like(observed)

    fitted = fit(study, observed, settings.iterations)
    estimates = fitted.mean(0).exp().cpu()
    for name, estimate in zip(TYPICAL, estimates, strict=True):
        print(f"{name}: {estimate:.3g}, generated with {TYPICAL[name]:g}")
    plot(study, observed, truth, fitted, settings.plot)
    if not torch.allclose(estimates, typical, rtol=0.1):
        raise SystemExit("The fit is more than 10% off.")
    print(f"The fit recovers the typical values. Its plot is {settings.plot}.")


if __name__ == "__main__":
    main()
