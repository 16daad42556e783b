"""Searches a space with Optuna.

It asks for a batch of fixed size, and tells the results in that order, so neither `-j` nor which
job ends first can change a choice. A search that is run again then retraces itself from the cache.
"""

import math
from collections.abc import Iterator

import optuna
from optuna.trial import TrialState

from mlbuild.diagnostics import mistake
from mlbuild.project.settings import MOST_TRIALS, TuneSettings
from mlbuild.tuning.search import Search
from mlbuild.tuning.space import Point, Space
from mlbuild.tuning.trials import Trial

_USUAL_TRIALS = 20
_DRAWS_FOR_EACH_TRIAL = 20
Asked = list[tuple[optuna.Trial, Trial]]


def trial_count(settings: TuneSettings, space: Space) -> int:
    if settings.sampler != "grid":
        return settings.trials or _USUAL_TRIALS
    if space.size > (most := settings.trials or MOST_TRIALS):
        size = "no end" if math.isinf(space.size) else f"{space.size:,} points, and not {most:,}"
        help = "give each range a wider `step`, or choose another sampler"
        raise mistake("too-large", f"this grid has {size}", ("tune", "sampler"), help)
    return int(space.size)


def sample(search: Search, space: Space, start: Point, leader: Trial | None) -> Trial | None:
    """The best of `leader` and of the points of the space, each laid over `start`."""
    settings, study = search.settings, _study(search.settings)
    left, seen, first = trial_count(settings, space), set[Trial](), [leader] if leader else []
    draws = _draws(study, space, settings)
    while left and not search.has_met_goal(leader):
        asked: Asked = []
        for drawn in draws:
            trial, is_new = search.propose(start | space.point(drawn.params))
            seen.add(trial)
            if is_new and trial.state == "waiting":
                asked.append((drawn, trial))
            else:
                _tell(study, search, drawn, trial)
            if len(asked) == min(left, settings.batch) or len(seen) == space.size:
                break
        if not asked:
            return search.best([*first, *seen])
        left -= len(asked)
        _prune(search, asked)
        search.finish([trial for _, trial in asked])
        leader = search.best([*first, *seen])
        for drawn, trial in asked:
            _tell(study, search, drawn, trial)
    return leader


def _study(settings: TuneSettings) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    seed, factor = settings.seed, settings.reduction
    sampler: optuna.samplers.BaseSampler = optuna.samplers.RandomSampler(seed)
    if settings.sampler == "bayesian":
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=settings.population)
    elif settings.sampler == "evolutionary":
        sampler = optuna.samplers.NSGAIISampler(seed=seed, population_size=settings.population)
    pruner: optuna.pruners.BasePruner = optuna.pruners.NopPruner()
    if settings.pruner == "halving":
        pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=factor)
    elif settings.pruner == "hyperband":
        pruner = optuna.pruners.HyperbandPruner(
            min_resource=1, max_resource=factor ** (settings.rungs - 1), reduction_factor=factor
        )
    # Hyperband draws its brackets from the name.
    name = f"seed {seed}"
    return optuna.create_study(
        study_name=name, direction="maximize", sampler=sampler, pruner=pruner
    )


def _draws(study: optuna.Study, space: Space, settings: TuneSettings) -> Iterator[optuna.Trial]:
    distributions = space.distributions()
    if settings.sampler == "grid":  # Optuna's own works only inside its loop
        for point in space.grid():
            study.enqueue_trial(point)
            yield study.ask(distributions)
    else:
        for _ in range(_DRAWS_FOR_EACH_TRIAL * trial_count(settings, space)):
            yield study.ask(distributions)


def _prune(search: Search, asked: Asked) -> None:
    """Each rung is a whole, shorter training, since a schedule depends on its length."""
    settings = search.settings
    for rung in range(settings.rungs - 1) if settings.pruner != "none" else ():
        divisor = settings.reduction ** (settings.rungs - 1 - rung)
        waiting = [trial for _, trial in asked if trial.state == "waiting"]
        search.builder.train(waiting, lambda t, by=divisor: math.ceil(t.full_epochs / by))  # type: ignore[misc]
        for drawn, trial in asked:
            if trial.state == "waiting":
                drawn.report(search.score(trial), settings.reduction**rung)
                trial.state = "pruned" if drawn.should_prune() else "waiting"


def _tell(study: optuna.Study, search: Search, drawn: optuna.Trial, trial: Trial) -> None:
    """Samplers steer clear of what was pruned, whereas they would ignore a failure."""
    if trial.state == "trained":
        study.tell(drawn, search.score(trial))
    else:
        study.tell(drawn, state=TrialState.FAIL if trial.state == "waiting" else TrialState.PRUNED)
