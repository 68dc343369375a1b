"""Fills the cache with every kernel that a daemon can need."""

from drivenorm.engine.risk.features import FEATURES, Scaling
from drivenorm.engine.risk.model import Model
from drivenorm.engine.risk.trees import Trees
from drivenorm.engine.runner import Runner
from drivenorm.formats.wire.messages import load_kernels
from drivenorm.settings import Method
from drivenorm.state.database import scratch_state


def compile_kernels() -> None:
    zeros = [0.0] * FEATURES["dft"].size
    untrained = Model(
        format=1,
        classifier="",
        labelled_by="",
        features="dft",
        window_frames=300,
        scaling=Scaling(low=zeros, high=zeros),
        trees=Trees(base=0, roots=[], nodes=[]),
    )
    with scratch_state(Method()) as state:
        Runner(Method(), state.history, conflicts=True, model=untrained)
        Runner(Method(preset="paper"), state.history)
    load_kernels()
