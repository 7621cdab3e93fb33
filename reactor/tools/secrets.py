from reactor.core.secrets import Secrets, expand

__all__ = ["Secrets", "expand"]
