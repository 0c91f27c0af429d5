from ..inference.models import model_for  # noqa: F401
