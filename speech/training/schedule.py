"""The learning rate over a run."""

from speech.training.config import TrainingConfig


def learning_rate(config: TrainingConfig, step: int, epochs_done: float, elapsed_s: float) -> float:
    """It rises, holds, and falls to zero at the last epoch or at the end of the time budget.

    The fall against the clock is twice as steep, so it never touches a run that is on course to
    end within its budget, and such a run can be repeated exactly.
    """
    factors = [1, (step + 1) / (config.warmup_steps + 1)]
    if config.decay_share:
        factors.append((1 - epochs_done / config.epochs) / config.decay_share)
        if config.time_budget_min:
            factors.append((1 - elapsed_s / 60 / config.time_budget_min) / config.decay_share * 2)
    return config.learning_rate * max(0, min(factors))
