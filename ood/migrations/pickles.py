"""A component that an earlier release pickled, inside an estimator, lacks the attributes that came later."""

from typing import Any


def add_later_attributes(component: Any) -> None:
    """Give an unpickled pydantic model the default of each setting and private attribute that it lacks."""
    for name, field in type(component).model_fields.items():
        if name not in component.__dict__:
            component.__dict__[name] = field.get_default(call_default_factory=True)
    private = component.__pydantic_private__
    for name, attribute in component.__private_attributes__.items():
        if private is not None and name not in private:
            private[name] = attribute.default_factory() if attribute.default_factory else attribute.default
