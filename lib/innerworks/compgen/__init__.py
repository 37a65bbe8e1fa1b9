"""How does a Transformer generalise compositionally? Models, subnetworks and concept scrubbing.

`__init__.pyi` lists the public names. Each is imported on first use, so reading a corpus loads no torch.
"""

import lazy_loader

from innerworks import moved

__getattr__, __dir__, __all__ = moved.with_moved_names(__name__, *lazy_loader.attach_stub(__name__, __file__))
