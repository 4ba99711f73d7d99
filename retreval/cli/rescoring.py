from .inputs import PLAIN, parse_rescoring

__all__ = ["PLAIN", "parse_rescoring"]
