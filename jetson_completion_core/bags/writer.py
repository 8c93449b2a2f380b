"""Writing ROS 2 bags."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from rosbags import interfaces, rosbag2

from ..errors import DataError
from ..files import make_way
from ..sensors.messages import Messages
from .bag import typestore

_NEVER = interfaces.QosTime(9223372036, 854775807)
_LATCHED = interfaces.Qos(
    interfaces.QosHistory.KEEP_LAST,
    1,
    interfaces.QosReliability.RELIABLE,
    interfaces.QosDurability.TRANSIENT_LOCAL,
    _NEVER,
    _NEVER,
    interfaces.QosLiveliness.AUTOMATIC,
    _NEVER,
    False,
)


class BagMessages(Messages):
    """Makes rosbags' classes."""

    def new(self, kind: str, **fields: Any) -> Any:
        return typestore().types[kind.replace("/", "/msg/")](**fields)


class BagWriter:
    """A bag that is whole once this is closed, however the writing ended."""

    messages = BagMessages()

    def __init__(self, path: Path, storage: str = "sqlite3", overwrite: bool = False) -> None:
        if path.exists():
            own = [
                path / name for name in ("metadata.yaml", f"{path.name}.db3", f"{path.name}.mcap")
            ]
            if not path.is_dir() or set(path.iterdir()) - set(own):
                raise DataError(
                    f"{path} exists and is not just a bag of ours; choose another place"
                )
            make_way(own, overwrite)
            path.rmdir()
        # Version 8 is the last whose metadata Foxy and Humble read.
        self._writer = rosbag2.Writer(
            path, version=8, storage_plugin=rosbag2.StoragePlugin[storage.upper()]
        )
        self._writer.open()
        self._connections: dict[str, Any] = {}

    def write(self, topic: str, time_ns: int, message: Any) -> None:
        """Add a message that `messages` made."""
        kind = message.__msgtype__
        if topic not in self._connections:
            offered = [_LATCHED] if topic == "/tf_static" else []
            self._connections[topic] = self._writer.add_connection(
                topic, kind, typestore=typestore(), offered_qos_profiles=offered
            )
        self._writer.write(
            self._connections[topic], time_ns, typestore().serialize_cdr(message, kind)
        )

    def close(self) -> None:
        """Write the index and the metadata."""
        self._writer.close()
