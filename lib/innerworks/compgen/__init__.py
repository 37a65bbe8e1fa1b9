"""How does a Transformer generalise compositionally? Models, subnetworks and concept scrubbing.

`__init__.pyi` lists the public names. Each is imported on first use, so reading a corpus loads no torch.
"""

import lazy_loader

from innerworks import moved

_look_up, _, _own = lazy_loader.attach_stub(__name__, __file__)
__getattr__, __all__ = moved.with_compgen_names(_look_up, _own)
__dir__ = __all__.copy
