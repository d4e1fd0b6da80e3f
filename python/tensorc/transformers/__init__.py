"""Quantized models as ordinary Transformers models, whose weights stay packed.

model = tensorc.transformers.from_pretrained("path/to/model")  # a folder, or a .gguf file
"""

from ._loading import from_pretrained
from ._modules import Packed, PackedEmbedding, PackedExperts, PackedLinear

__all__ = ["Packed", "PackedEmbedding", "PackedExperts", "PackedLinear", "from_pretrained"]
