"""Hand a named tuple to helpers by its address.

Numba passes a tuple field by field, and an array as seven numbers or more. For records of many
arrays that costs more than a short helper's work, and it takes long to compile.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_getattr_generic, models, register_model

from bayesvs.compiled.simd import intrinsic


class Reference(types.Type):
    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"Reference({record})")


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.record).get_value_type().as_pointer())


@intrinsic
def by_reference(typing: Any, record: Any) -> Any:
    """A stand-in with the same fields, good until the function that made it returns."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return Reference(record)(record), emit


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:  # type: ignore[override]
        field = kind.record[kind.record.fields.index(name)]
        return Reference(field) if isinstance(field, types.BaseNamedTuple) else field


@lower_getattr_generic(Reference)
def _field(context: Any, builder: Any, kind: Reference, address: Any, name: str) -> Any:
    position = kind.record.fields.index(name)
    field = cgutils.gep_inbounds(builder, address, 0, position)
    return field if isinstance(kind.record[position], types.BaseNamedTuple) else builder.load(field)
