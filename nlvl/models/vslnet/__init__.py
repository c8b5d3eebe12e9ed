"""VSLBase and VSLNet (Zhang et al., ACL 2020)."""

from nlvl.models.vslnet.network import VSLNet, VSLNetSettings

__all__ = ["VSLNet", "VSLNetSettings"]
