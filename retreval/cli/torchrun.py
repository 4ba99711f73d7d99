from .inputs import on_first_rank

__all__ = ["on_first_rank"]
