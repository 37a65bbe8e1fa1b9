"""How does a Transformer generalise compositionally? Models, subnetworks and concept scrubbing."""
