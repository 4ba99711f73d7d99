from .files import names_another_format

__all__ = ["names_another_format"]
