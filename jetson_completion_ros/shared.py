"""What the cameras of one process have in common: the network, the clouds and the transforms."""

from __future__ import annotations

from collections import deque
from typing import Sequence

from rclpy.node import Node

from jetson_completion_core.pipeline.pipeline import Pipeline
from jetson_completion_core.pipeline.pool import PipelinePool
from jetson_completion_core.rig.settings import PipelineSettings
from jetson_completion_core.sensors.decoder import SharedScans

from . import adapters
from .inputs import Input, Listener
from .stages import Job, job_worker
from .threads import CALIBRATION, NETWORK
from .worker import Worker


class Shared:
    """Its subscriptions belong to `node`, so relative topic names are in that node's namespace."""

    def __init__(self, node: Node, settings: PipelineSettings) -> None:
        self._node = node
        decoder = adapters.decoder(settings)
        self.decoder = SharedScans(decoder) if settings.cameras else decoder
        self.pool = PipelinePool(self.decoder)
        self.messages = adapters.messages(settings)
        self.assessing = job_worker(CALIBRATION)
        # A thread for each engine, so that building one does not hold up the others.
        self.networks: dict[Pipeline, Worker[Job]] = {}
        # Images and clouds wait here, so that the poses that came before them can be taken first.
        self.held: deque[Job] = deque()
        self.inputs: dict[str, Input] = {}
        self.frames = adapters.frames(node)

    def network(self, pipeline: Pipeline) -> Worker[Job]:
        """The thread that runs this pipeline's backend."""
        if pipeline not in self.networks:
            self.networks[pipeline] = job_worker(NETWORK)
        return self.networks[pipeline]

    def subscribe(self, topic: str, kinds: Sequence[str], listener: Listener, depth: int) -> Input:
        """Have the listener told of each message. A topic is subscribed to only once."""
        if topic in self.inputs:
            self.inputs[topic].listeners.append(listener)
        else:
            self.inputs[topic] = Input(self._node, topic, kinds, listener, depth, self.messages)
        return self.inputs[topic]
