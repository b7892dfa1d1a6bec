"""From a study's settings to the network that its learner trains."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from repscope.agents.actors.greedy import greedy_policy, value_units
from repscope.agents.actors.network import ActorNetwork, AuxiliaryLoss, Blueprint
from repscope.agents.dqn import learner as q_learning
from repscope.agents.dqn.external import ExternalTask
from repscope.agents.dqn.loss_check import check_loss
from repscope.agents.networks.architecture import MAZE, Architecture
from repscope.agents.networks.encoder import Sight
from repscope.agents.networks.windows import Window
from repscope.agents.trajectories import Policy
from repscope.analysis.properties import Head
from repscope.errors import InputError, listed
from repscope.ray_app.study.learners import Weights
from repscope.ray_app.study.model import GENERAL_LOSSES, TRAIN, Model
from repscope.ray_app.study.runs import Run


def convolutions_of(run: Run) -> tuple[Window, ...]:
    agent, source = run.model.agent, run.task.source
    if agent.convolutions and not source.is_image:
        raise InputError(f"agent.convolutions needs images, and {source.name} observes {source.space}.")
    if callable(agent.encoder):
        return ()
    if agent.convolutions is None:
        return MAZE.convolutions * source.is_image
    return tuple(Window(*window) for window in agent.convolutions)


def architecture_of(run: Run, usual_core: str) -> Architecture:
    agent = run.model.agent
    return Architecture(
        convolutions_of(run),
        () if callable(agent.encoder) else tuple(agent.encoder),
        agent.width,
        tuple(agent.head),
        agent.core or usual_core,
        agent.activation or "relu",
        agent.layer_norm,
        agent.leak,
        agent.noise if agent.core == "leaky-rnn" else 0.0,
        agent.encoder if callable(agent.encoder) else None,
    )


def check_loss_name(model: Model, losses: list[str]) -> None:
    if isinstance(loss := model.auxiliary_loss(), str) and loss not in losses:
        raise InputError(
            f"agent.loss is {loss}. With {model.learner} on this task, use one of {listed(losses, 20)}, or your own as "
            "module:Class"
        )


def auxiliary_of(run: Run) -> q_learning.MakesAuxiliary | None:
    """A transfer has none."""
    loss = run.model.auxiliary_loss() if run.stage == TRAIN else "none"
    return run.model.named_losses()[loss] if isinstance(loss, str) else loss


def users_loss(run: Run, will_train: bool) -> str | None:
    """Its name, if this run is the one to try it on."""
    loss = run.model.auxiliary_loss()
    return loss.reference if will_train and run.may_go_on and not run.after and not isinstance(loss, str) else None


def recorded_layers(run: Run, policy: Policy) -> list[str]:
    """Those of one agent's policy."""
    source = run.task.source
    with torch.no_grad():
        return list(policy(np.zeros((1, *source.shape), source.encoding.dtype), np.ones(1, bool)).layers)


class Actors:
    """What the learners with a policy have in common."""

    has_critic = True
    policy_gain = 1.0

    def blueprint(self, run: Run) -> Blueprint:
        model, source, loss = run.model, run.task.source, auxiliary_of(run)
        return Blueprint(
            architecture_of(run, "gru"),
            Sight.of(source.encoding),
            source.actions,
            source.action_space.are_continuous,
            self.has_critic,
            model.train.scale_rewards and "train.scale_rewards" not in model.unread(),
            self.policy_gain,
            AuxiliaryLoss(loss, model.agent.loss_weight, source, model.train.discount) if loss else None,
        )

    def check_settings(self, model: Model) -> None:
        check_loss_name(model, list(GENERAL_LOSSES))

    def check_run(self, run: Run, will_train: bool) -> None:
        blueprint, source = self.blueprint(run), run.task.source
        if blueprint.auxiliary and blueprint.continuous:
            raise InputError(f"agent.loss needs Discrete actions, and {source.name} has {source.action_space.space}.")
        network = ActorNetwork(blueprint, 2)
        if callable(run.model.agent.encoder) or callable(run.model.agent.core):
            seen = np.zeros((2, 2, *source.shape), source.encoding.dtype)
            network.features(seen, network.new_memory(), np.zeros((2, 2), bool))
        if name := users_loss(run, will_train):  # what it checks does not depend on the learner
            plain = Architecture(features=network.width, head=blueprint.architecture.head)
            check_loss(q_learning.Recipe(ExternalTask(source), plain, 0, 0.0, auxiliary_of(run)), name)

    def layers(self, run: Run) -> list[str]:
        blueprint = replace(self.blueprint(run), auxiliary=None)
        return recorded_layers(run, self.policy(run, ActorNetwork(blueprint, 1).parameters.export()))

    def policy(self, run: Run, weights: Weights, generators: Sequence[np.random.Generator] = ()) -> Policy:
        return greedy_policy(self.blueprint(run), weights, run.task.source.action_space, generators)

    def value_heads(self, run: Run, weights: Weights) -> list[dict[str, Head]]:
        units = value_units(weights).astype(float)[:, None, None]
        heads = zip(units * weights["heads.weight"], units * weights["heads.bias"], strict=True)
        return [{"value": [(weight[:, -1:], bias[0, -1:])]} if self.has_critic else {} for weight, bias in heads]
