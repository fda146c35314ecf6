"""`model.pretrain: fm`: starting a network from a trained factorisation machine (FNN, Zhang et al. 2016)."""

from itertools import cycle

import torch

from autoctr.config.blocks.basic import LinearConfig
from autoctr.config.blocks.pairs import FMConfig
from autoctr.config.config import Config
from autoctr.config.model import NetworkConfig
from autoctr.nn.blocks.basic import Linear
from autoctr.nn.network import Network

# Not `train.epochs`: a run that time cuts short is reproduced by lowering that, and the FM must not change.
MOST_EPOCHS = 20


def fm_config(config: Config) -> Config:
    """An FM with the same features, embedding and training settings."""
    assert isinstance(config.model, NetworkConfig)
    towers = {"linear": (LinearConfig(),), "explicit": (FMConfig(),)}
    model = NetworkConfig(towers=towers, features=config.model.features, embedding=config.model.embedding)
    return config.model_copy(update={"model": model}).with_training(epochs=MOST_EPOCHS)


@torch.no_grad()
def start_from(fm: Network, network: Network) -> None:
    """Copy the embedding, and the first-order weights and w_0 into any linear block."""
    assert fm.embedding and network.embedding
    network.embedding.load_state_dict(fm.embedding.state_dict())
    # With several labels the FM has a linear block for each.
    for linear, trained in zip(_linear_blocks(network), cycle(_linear_blocks(fm))):
        linear.weights.load_state_dict(trained.weights.state_dict())
        (network.head.bias if linear.bias is None else linear.bias).copy_(fm.head.bias)


def _linear_blocks(network: Network) -> list[Linear]:
    return [module for module in network.modules() if isinstance(module, Linear)]
