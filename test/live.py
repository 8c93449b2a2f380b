"""Driving a running node over real DDS."""

import rclpy.qos
from rigs import SECOND, START_NS, varied

from jetson_completion_core.commands.make_bag.records import CAMERA_INFO, IMAGE, POINTS
from jetson_completion_core.sensors.clouds import stamp_ns
from jetson_completion_ros.messages import MESSAGES, message_class

BEST_EFFORT = rclpy.qos.qos_profile_sensor_data
LATCHED = rclpy.qos.QoSProfile(depth=1, durability=rclpy.qos.DurabilityPolicy.TRANSIENT_LOCAL)
# With memory, the depth would depend on how many frames came before the first answer.
NO_MEMORY = {"memory.seconds": 0}


class Live:
    def __init__(self, player, log=None):
        self.player, self.process, self._log = player, player.watched, log
        self.time_ns, self._noisy = START_NS, False

    def connect(
        self, qos=10, namespace="", image="Image", noisy=False, points="sensor_msgs/PointCloud2"
    ):
        """`noisy` is for a rig that will move or change: after one frame sent often, it looks frozen."""
        self._noisy = noisy
        kinds = {
            IMAGE: f"sensor_msgs/{image}",
            CAMERA_INFO: "sensor_msgs/CameraInfo",
            POINTS: points,
        }
        for topic, kind in kinds.items():
            self.player.advertise(topic, message_class(kind), qos)
        self.depths = self.player.listen(f"{namespace}/depth/dense", "sensor_msgs/Image")
        self.reports = self.player.listen("/diagnostics", "diagnostic_msgs/DiagnosticArray")
        return self

    def send(self, rig, spoil=lambda topic, message: message):
        self.time_ns += SECOND // 10
        rig = varied(rig, self.time_ns) if self._noisy else rig
        for topic, make in (CAMERA_INFO, rig.info), (IMAGE, rig.image), (POINTS, rig.cloud):
            self.player.publishers[topic].publish(spoil(topic, make(self.time_ns, MESSAGES)))
        self.player.spin(0.1)

    def depth(self, rig, **options):
        """Send frames until depth comes, and return that of the last, so that none is in work."""
        first_ns = self.time_ns + SECOND // 10
        self.depths.clear()

        def arrived(from_ns):
            # After a loop, a late frame from before it has a later stamp than any of these.
            return [m for m, _ in self.depths if from_ns <= stamp_ns(m) <= self.time_ns]

        def send():
            self.send(rig, **options)
            if not arrived(first_ns):  # More frames would only starve a slow node.
                self.player.spin(0.3)
            return arrived(first_ns)

        self.player.wait_for(send, "depth")
        self.player.wait_for(lambda: arrived(self.time_ns), "the last frame's depth")
        return self.depths[-1][0]

    def says(self, text, meanwhile=lambda: None):
        """Wait for a diagnostic that holds the text, and return its status and values."""
        self.reports.clear()
        self.player.wait_for(
            lambda: meanwhile() or any(text in str(m) for m, _ in self.reports), f"'{text}'"
        )
        status = next(message.status[0] for message, _ in self.reports if text in str(message))
        return status, {entry.key: entry.value for entry in status.values}

    def ends(self):
        """The exit status and the log."""
        return self.process.wait(60), self._log.read_text()
