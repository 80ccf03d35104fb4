"""The ensemble's members: which there are, fitting them on folds of whole sites, and their means for new rows."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from ood.core import Family, Task
from ood.mixed import Sites
from ood.models.ensemble import smooth, trees
from ood.models.ensemble.design import CONTEXT, CURVE, INDICATORS, KERNEL, LINE, Design, has_long_tail

LARGE = 20_000
"""The rows from which there are fewer folds and fewer members."""
_LINEAR = (LINE, INDICATORS)
_TEMPERED = 0.01  # a variance of the intercepts so small that differences between sites still count as evidence


@dataclass(frozen=True)
class Member:
    """A smooth member has ``kinds`` of term; any other has XGBoost's ``settings``."""

    name: str
    kinds: tuple[int, ...] = ()
    site_variance: float | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    context: bool = False
    on_additive: bool = False
    logged: bool = False
    """Whether it is fitted to the logarithm of the target."""

    @property
    def is_forest(self) -> bool:
        return "num_parallel_tree" in self.settings


def members_for(context: bool, long_tail: bool, rows: int) -> list[Member]:
    """With a long-tailed target, the smooth ones come on both scales, and most trees on the logarithm's."""
    found = []
    for logged in (False, True)[: 1 + long_tail]:
        found += [
            Member(name + " (log)" * logged, kinds, variance, context=CONTEXT in kinds, logged=logged)
            for name, kinds, variance in (
                ("additive", (*_LINEAR, CURVE), _TEMPERED),
                ("additive with context", (*_LINEAR, CURVE, CONTEXT), None),
                ("linear", _LINEAR, 0.0),
                ("linear with context", (*_LINEAR, CONTEXT), None),
                ("kernel", (*_LINEAR, KERNEL), _TEMPERED),
                ("kernel with context", (*_LINEAR, KERNEL, CONTEXT), _TEMPERED),
            )[: None if rows <= LARGE else 2]
        ]
    rate, mark = float(np.clip(rows / 15_000, 1, 3)), " (log)" * long_tail
    usual = {"max_depth": 4 + 2 * (rows > LARGE), "eta": 0.08 * rate, "colsample_bynode": 0.4, "subsample": 0.7}
    usual |= {"min_child_weight": 3, "reg_lambda": 5}
    residual = usual | {"eta": 0.06 * rate, "min_child_weight": 5, "reg_lambda": 10}
    forest: dict[str, Any] = {
        "num_parallel_tree": 12,
        "eta": 1,
        "max_depth": 10,
        "min_child_weight": 4,
        "reg_lambda": 1,
    }
    forest |= {"subsample": 0.6, "colsample_bynode": 0.3}
    found += [
        Member(f"trees{mark}", settings=usual, logged=long_tail),
        Member(f"trees on the additive member{mark}", settings=residual, on_additive=True, logged=long_tail),
    ]
    found += [
        Member("shallow trees", settings=usual | {"max_depth": 2, "eta": 0.15, "colsample_bynode": 0.7}),
        Member(f"random forest{mark}", settings=forest, logged=long_tail),
        Member(f"trees with context{mark}", settings=usual, context=True, logged=long_tail),
    ] * (rows <= LARGE)
    return [member for member in found if context or not member.context]


class Members:
    """The fitted values are in ``arrays``, which is the model's own. A regression's means are standardised."""

    def __init__(self, task: Task, arrays: dict[str, np.ndarray]) -> None:
        self.task, self.family, self.arrays = task, task.family, arrays
        self._one: Family = Task("binary").family if task.outputs > 1 else task.family  # each class against the rest

    @property
    def all(self) -> list[Member]:
        context, long_tail, rows = self.arrays["plan"].tolist()
        return members_for(bool(context), bool(long_tail), rows)

    @property
    def design(self) -> Design:
        return Design(*(self.arrays[f"design_{each.name}"] for each in fields(Design)))

    def outcome(self, y: np.ndarray) -> np.ndarray:
        """What the members' means are of, (rows, outputs)."""
        if self.family.is_gaussian:
            return np.asarray((y[:, None] - self.arrays["unit"][0, 0]) / self.arrays["unit"][0, 1])
        return self.family.encode(y)[:, -self.task.outputs :].astype(float)

    def fit(
        self,
        inputs: np.ndarray,
        y: np.ndarray,
        sites: Sites,
        folds: np.ndarray,
        balance: np.ndarray,
        times: np.ndarray,
        context: bool,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Each member's mean for each row, from the fold without the row's site. ``folds`` has one per site.

        Each row counts so many ``times``, and ``balance`` weights large sites down.
        """
        weights, roots = balance * times / times.mean(), np.sqrt(balance) / np.sqrt(balance).mean()
        long_tail = bool(self.family.is_gaussian and y.min() > 0 and has_long_tail(y, 0.0, 0.5))
        scales = [y, np.log(y)] if long_tail else [y]
        self.arrays["unit"] = np.array([[own.mean(), own.std() or 1.0, own.min(), own.max()] for own in scales])
        outcomes = [self.outcome(y), *((own[:, None] - own.mean()) / own.std() for own in scales[1:])]
        design = Design.fit(inputs, outcomes[-1], sites)
        self.arrays["plan"] = np.array([context and len(design.context) > 0, long_tail, len(y)], int)
        around, fold = design.site_context(inputs, sites)[sites.index], folds[sites.index]

        etas, working = dict[str, np.ndarray](), dict[tuple[int, int], tuple[np.ndarray, np.ndarray]]()
        for with_kernel in sorted({KERNEL in member.kinds for member in self.all}):
            terms = self._terms(design, inputs, around, with_kernel)
            matrix = smooth.matrix(terms, len(y))
            for logged, outcome in enumerate(outcomes):
                own = [m for m in self.all if m.kinds and m.logged == logged and (KERNEL in m.kinds) == with_kernel]
                fits = []
                for output, column in enumerate(outcome.T):
                    if not with_kernel:
                        pilot = matrix[:, : matrix.shape[1] - around.shape[1]]
                        working[logged, output] = smooth.working_response(pilot, column, self._one, times)
                    fits.append(self._fit_smooth(own, terms, matrix, *working[logged, output], roots, sites, folds))
                for member, coefficients in zip(own, np.moveaxis(np.array(fits), 0, -1), strict=True):
                    self.arrays[f"member {member.name}"], etas[member.name] = (
                        coefficients[-1].copy(),
                        np.empty(outcome.shape),
                    )
                    for index, without in enumerate(coefficients[:-1]):
                        etas[member.name][fold == index] = (matrix @ without)[fold == index]
            if not with_kernel and len(y) <= LARGE:
                design = design.with_kernel(inputs, self._effects(design, terms, matrix), rng)
        self.arrays.update({f"design_{each.name}": getattr(design, each.name) for each in fields(Design)})
        del terms, matrix

        for reads_context in sorted({member.context for member in self.all if member.settings}):
            bags = trees.Bags(_tree_inputs(inputs, around, reads_context), roots * times / times.mean(), weights, fold)
            self.arrays[f"skipped {reads_context:d}"] = bags.skipped
            for member in (member for member in self.all if member.settings and member.context == reads_context):
                outcome = outcomes[member.logged]
                level = np.average(outcome, axis=0, weights=weights)
                if not (member.is_forest or self.family.is_gaussian):
                    level = self.family.from_link(
                        self.family.link(np.average(self.family.encode(y), 0, weights) + 1e-9)
                    )
                self.arrays[f"start {member.name}"] = level
                family = Task("regression").family if member.is_forest else self.family
                labels = outcome if member.is_forest else outcome[:, 0] if family.is_gaussian else y
                seed, start = int(rng.integers(2**31)), self._start(member, etas, len(y))
                etas[member.name], saved = bags.grow(member.settings, family, labels, start, seed)
                self.arrays.update({f"trees {member.name}#{index}": raw for index, raw in enumerate(saved)})
        for member in (member for member in self.all if member.logged):  # the mean of a logarithm lies too low
            raised = self._raised(etas[member.name])[:, 0]
            self.arrays[f"smearing {member.name}"] = np.asarray((weights @ y) / (weights @ raised))
        return np.array([self._mean(member, etas[member.name]) for member in self.all])

    def predict(self, inputs: np.ndarray, context: np.ndarray) -> np.ndarray:
        """(members, rows, outputs). ``context`` has a row per row."""
        terms, etas, rows = self.design.terms(inputs, context), dict[str, np.ndarray](), dict[bool, Any]()
        lacking = (KERNEL, CURVE)[: 1 + any(term.kind == KERNEL for term in terms)]
        matrices = [smooth.matrix([term for term in terms if term.kind != kind], len(inputs)) for kind in lacking]
        for member in self.all:
            if member.kinds:
                etas[member.name] = matrices[KERNEL in member.kinds] @ self.arrays[f"member {member.name}"]
                continue
            if (own := member.context) not in rows:
                rows[own] = trees.as_matrix(_tree_inputs(inputs, context, own), self.arrays[f"skipped {own:d}"])
            saved = [raw for key, raw in self.arrays.items() if key.startswith(f"trees {member.name}#")]
            etas[member.name] = trees.bagged(saved, rows[own], self._start(member, etas, len(inputs)))
        return np.array([self._mean(member, etas[member.name]) for member in self.all])

    @staticmethod
    def _terms(design: Design, inputs: np.ndarray, context: np.ndarray, with_kernel: bool) -> list[Any]:
        return [term for term in design.terms(inputs, context) if term.kind != (CURVE if with_kernel else KERNEL)]

    def _fit_smooth(
        self,
        members: list[Member],
        terms: list[Any],
        matrix: np.ndarray,
        response: np.ndarray,
        precisions: np.ndarray,
        roots: np.ndarray,
        sites: Sites,
        folds: np.ndarray,
    ) -> list[np.ndarray]:
        """Without random intercepts, a member weights large sites down as the trees do."""
        moments = {}
        for pooled in {member.site_variance == 0 for member in members}:
            moments[pooled] = smooth.Moments.of(terms, matrix, response, precisions * roots**pooled, sites, folds)
        has_noise = not self.family.has_classes
        return [moments[m.site_variance == 0].fit(m.kinds, m.site_variance, has_noise) for m in members]

    def _effects(self, design: Design, terms: list[Any], matrix: np.ndarray) -> np.ndarray:
        """The standard deviation of each column's part in the additive member."""
        coefficients = self.arrays["member additive" + " (log)" * int(self.arrays["plan"][1])]
        sources, sample = np.concatenate([[-1], *(term.sources for term in terms)]), matrix[:: 1 + len(matrix) // 5000]
        parts = (sample[:, sources == place] @ coefficients[sources == place] for place in range(len(design.columns)))
        return np.array([np.sqrt(part.var(axis=0).sum()) for part in parts])

    def _start(self, member: Member, etas: dict[str, np.ndarray], rows: int) -> np.ndarray:
        if not member.on_additive:
            return np.tile(self.arrays[f"start {member.name}"], (rows, 1))
        eta = self._bounded(etas["additive" + " (log)" * member.logged])
        return -np.logaddexp(0, -eta) if self.task.outputs > 1 else eta

    def _bounded(self, eta: np.ndarray) -> np.ndarray:
        """A rate stays below twice the largest count."""
        unbounded = self.family.is_gaussian or self.family.is_bounded
        return eta if unbounded else eta.clip(-20, np.log(2 * self.arrays["unit"][0, 3] + 1))

    def _raised(self, eta: np.ndarray) -> np.ndarray:
        mean, scale, _, highest = self.arrays["unit"][1]
        return np.asarray(np.exp((mean + scale * eta).clip(max=highest + 0.2)))

    def _mean(self, member: Member, eta: np.ndarray) -> np.ndarray:
        if self.family.is_gaussian:
            return (
                self.outcome(self._raised(eta)[:, 0] * self.arrays[f"smearing {member.name}"]) if member.logged else eta
            )
        mean = eta if member.is_forest else (self._one if member.kinds else self.family).mean(self._bounded(eta))
        least = 0.5 / self.arrays["plan"][2] if member.is_forest else 1e-6
        mean = mean.clip(least, 1 - least if self.family.is_bounded else None)
        return np.asarray(mean / mean.sum(axis=1, keepdims=True) if self.task.outputs > 1 else mean)


def _tree_inputs(inputs: np.ndarray, context: np.ndarray, reads_context: bool) -> np.ndarray:
    """XGBoost needs a column."""
    own = np.hstack([inputs, context], dtype=np.float32) if reads_context else inputs
    return own if own.shape[1] else np.zeros((len(own), 1))
