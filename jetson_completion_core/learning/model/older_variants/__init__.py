"""The variants of earlier releases. They exist only so that stored checkpoints still open.

`checkpoints` loads this package when a file names one of them. Nothing else may import it.
"""

from .guided import GuidedNetwork
from .surfaces import SurfaceNetwork

NETWORKS = {"guided": GuidedNetwork, "surfaces": SurfaceNetwork}
