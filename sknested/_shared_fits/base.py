"""The protocol between the engine and a shared fit."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .._scoring.predictions import MethodChoices, Predictions, response_methods_for
from .._utils.data import is_validation_data
from .._utils.estimators import shallow_copy_with
from .._utils.fixes.estimators import clone_configured
from .._utils.indexing import copy_data, copy_fit_params, count_rows
from .._utils.typing import MatrixLike, Params, VectorLike

# A larger value overflows in compiled solvers, and has to fail there.
LARGEST_C_INT = 2**31 - 1


class CannotShare(Exception):
    """Leaves the candidates that are not served yet to be fitted one by one.

    The message is the reason, which is kept in the result.
    """


@dataclass(frozen=True)
class FoldData:
    """One training set as a step receives it, and what is wanted of that step.

    Nothing may write into this data.

    Attributes
    ----------
    X, y : array-like
        The training data.

    params : dict of dict
        The keyword arguments for each of the step's methods.

    evaluate : sequence of array-like
        The inputs to predict or to transform.

    methods : tuple of tuple of str
        The response methods that the scorers read. If it is empty, fitted models
        are wanted.

    transforms : bool
        Whether the step's output is the input of a later step.

    scorer_gets_model : bool
        Whether a scorer will see the fitted steps. Each must then have its own
        candidate's parameters, even if another would give the same output.

    exact : bool
        Whether responses must be right to the last bit, and so have no error bounds.
    """

    X: MatrixLike
    y: VectorLike | None
    params: Mapping[str, Params]
    evaluate: Sequence[MatrixLike]
    methods: MethodChoices = ()
    transforms: bool = False
    scorer_gets_model: bool = False
    exact: bool = False

    @property
    def fit_params(self) -> Params:
        """The keyword arguments of ``fit``, or of a transformer's ``fit_transform``."""
        return self.params.get("fit_transform" if self.transforms else "fit", {})

    def writable(self, may_overwrite: bool) -> "FoldData":
        """Return this data for one fit, with copies of all that the fit could alter."""
        # A fit may switch off a callback, or rewrite a list of metrics.
        params = {method: copy_fit_params(own) for method, own in self.params.items()}
        # Some estimators sort a sparse matrix's indices, which changes rounding.
        if not (may_overwrite or sparse.issparse(self.X)):
            return replace(self, params=params)
        n_rows = count_rows(self.X)
        params = {
            method: {
                name: copy_data(value)
                if count_rows(value) == n_rows or is_validation_data(name)
                else value
                for name, value in keywords.items()
            }
            for method, keywords in params.items()
        }
        return replace(self, X=copy_data(self.X), y=copy_data(self.y), params=params)


@dataclass(frozen=True)
class FittedCandidate:
    """A model in the state that its own ``fit`` would leave it in.

    Attributes
    ----------
    candidates : sequence of int
        The indices of the candidates that this model serves.

    model : estimator
        The fitted model.

    output : array-like or None
        What a transformer's ``fit_transform`` would return. If it is left out, the
        engine calls ``transform``.

    evaluate : sequence of array-like, or None
        The transformed evaluation inputs. If left out, the engine calls ``transform``.

    resampled_y : array-like or None
        The targets that go with `output`, if the step resampled or overwrote them.
    """

    candidates: Sequence[int]
    model: BaseEstimator
    output: MatrixLike | None = None
    evaluate: Sequence[MatrixLike] | None = None
    resampled_y: VectorLike | None = None

    def renumbered(self, indices: Sequence[Sequence[int]]) -> "FittedCandidate":
        """Return the same model with candidate `i` replaced by `indices[i]`."""
        return replace(
            self, candidates=[j for i in self.candidates for j in indices[i]]
        )


@dataclass
class CandidateGroup:
    """Unfitted estimators that differ only in a shared fit's `parameters`.

    Attributes
    ----------
    estimators : list of estimator
        Distinct, and of one type. They must not be fitted or changed. Where the
        library is scikit-learn, their parameters are known to be valid.

    data : FoldData
        The data to fit and to evaluate on.

    may_overwrite : bool
        Whether the estimators' own methods could write into their input.

    cache_across_folds : dict
        For work that depends on single rows only, such as splitting a text into
        tokens. It lasts for one ``fit`` of the search, in one process.

    reasons : list of str
        Why some of the estimators were not served.
    """

    estimators: list[BaseEstimator]
    data: FoldData
    may_overwrite: bool = True
    cache_across_folds: dict[Hashable, Any] = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)

    def eligible(
        self, reason: str, test: Callable[[BaseEstimator], bool], at_least: int = 2
    ) -> list[int]:
        """Return the indices of the estimators that pass a test.

        `reason` is kept for the others, or raised if too few pass.
        """
        indices = [i for i, estimator in enumerate(self.estimators) if test(estimator)]
        if len(indices) < at_least:
            raise CannotShare(reason)
        if len(indices) < len(self.estimators):
            self.reasons.append(reason)
        return indices

    @contextmanager
    def may_decline(self) -> Iterator[None]:
        """Keep the reason of a `CannotShare`, and go on with the other candidates."""
        try:
            yield
        except CannotShare as reason:
            self.reasons.append(str(reason))

    def fit(self, candidate_idx: int, **changes: Any) -> BaseEstimator:
        """Return a clone of one estimator, with some parameters changed, fitted."""
        data = self.data.writable(self.may_overwrite)
        model = clone_configured(self.estimators[candidate_idx]).set_params(**changes)
        with estimator_errors():
            return model.fit(data.X, data.y, **data.fit_params)

    def fit_with_hook(
        self,
        candidate_idx: int,
        hook: Callable[[BaseEstimator], AbstractContextManager[None]],
    ) -> BaseEstimator:
        """Return a clone of one estimator, fitted while our code runs inside it.

        `hook` takes the unfitted clone, and returns the context for its ``fit``.
        """
        data = self.data.writable(self.may_overwrite)
        model = clone_configured(self.estimators[candidate_idx])
        try:
            with hook(model):
                return model.fit(data.X, data.y, **data.fit_params)
        except Exception:
            # The error is ours unless the estimator also fails without the hook.
            self.fit(candidate_idx)
            raise

    def response_methods(self, *supported: str) -> tuple[str, ...]:
        """Return the methods to compute, for a shared fit that yields `Predictions`."""
        if not self.data.methods:
            raise CannotShare("a fitted model is needed")
        # A parameter can decide which methods exist, as the loss of SGD does.
        with estimator_errors():
            found = {
                response_methods_for(e, self.data.methods) for e in self.estimators
            }
        methods = found.pop()
        if found:
            raise CannotShare("the scorer reads different methods of the candidates")
        if set(methods) - set(supported):
            raise CannotShare("the scorer needs a method that the shared fit lacks")
        return methods

    def allow_rounding(self) -> None:
        """Decline where responses with error bounds are of no use."""
        if self.data.exact:
            raise CannotShare("its wrapper needs responses that are exact to the bit")

    def validated(self, **checks: Any) -> tuple[Any, np.ndarray, list[Any]]:
        """Return `X`, `y` and the evaluation inputs as arrays or sparse matrices.

        `checks` are arguments of ``check_array``. They must give the dtype that the
        estimator's own validation does. Never convert data and then pass it to the
        estimator, which treats a frame of float32 otherwise than such an array.
        """
        data, model = self.data, shallow_copy_with(self.estimators[0])
        with estimator_errors():
            X, y = validate_data(model, data.X, data.y, multi_output=True, **checks)
            evaluate = [
                validate_data(model, part, reset=False, **checks)
                for part in data.evaluate
            ]
        if sparse.issparse(y) or y.shape[1:] == (1,):
            raise CannotShare("y is sparse or a column vector")
        return X, y, evaluate

    @property
    def sample_weight(self) -> VectorLike | None:
        """The weights of the training rows, as they were passed."""
        return self.data.fit_params.get("sample_weight")

    def positive_weights(self) -> np.ndarray | None:
        """Return the weights as floats, if there are any."""
        if self.sample_weight is None:
            return None
        with estimator_errors():
            weights = np.asarray(self.sample_weight, dtype=np.float64)
        is_valid = np.isfinite(weights) & (weights > 0)
        if weights.shape != (count_rows(self.data.X),) or not is_valid.all():
            raise CannotShare("some weights are not positive")
        return weights


class SharedFit:
    """One computation that serves several candidates of an estimator.

    A subclass overrides `run`, `equivalent_params` or both, and is listed in
    ``registry.py``. It must not import an optional library before it runs.

    Attributes
    ----------
    parameters : tuple of str
        The parameters in which the estimators of one group may differ.

    fit_params : tuple of str
        The keyword arguments of ``fit`` that `run` can handle.

    min_candidates : int
        The size of the smallest group for which `run` is called.

    needs_seed : bool
        Whether ``random_state=None`` is replaced by one seed per training set.

    fits_each : bool
        Whether `run` makes fits cheaper and not fewer. Such a group is divided among
        workers that would otherwise be idle.
    """

    parameters: tuple[str, ...] = ()
    fit_params: tuple[str, ...] = ("sample_weight",)
    min_candidates = 2
    needs_seed = False
    fits_each = False

    def equivalent_params(self, estimator: BaseEstimator) -> Params:
        """Return parameter values that would leave an estimator's outputs the same.

        Candidates that are equal with these values are fitted once. So return one
        fixed value for a parameter that has no effect, and one name for synonyms.
        """
        return {}

    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate | Predictions]:
        """Yield results for as many of the group's estimators as can be served exactly.

        The others go to the estimator's next shared fit, or are fitted one by one.
        `Predictions` are allowed only if `group.response_methods` did not raise.
        """
        yield from ()


@contextmanager
def estimator_errors() -> Iterator[None]:
    """Turn an error in the estimator's own code into `CannotShare`.

    An independent fit then fails as it would in scikit-learn. Only public calls belong
    in the block: the engine must see our own errors, and private names that moved.
    """
    try:
        yield
    except Exception as error:
        raise CannotShare(f"the estimator raised {type(error).__name__}") from error


def require_memory(n_floats: float, what: str) -> None:
    """Raise `CannotShare` if this many doubles exceed ``working_memory``."""
    if 8 * n_floats > get_config()["working_memory"] * 2**20:
        raise CannotShare(f"{what} would not fit in working_memory")
