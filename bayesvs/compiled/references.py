"""Hand a named tuple to helpers by its address.

Numba passes a tuple as all of its numbers, eight or so for each array, and copies them all to read
one field. With a few dozen arrays, removing those copies is much of the time spent compiling.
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


@infer_getattr
class _FieldType(AttributeTemplate):
    key = Reference

    def resolve(self, kind: Any, name: str) -> Any:
        field = kind.record[kind.record.fields.index(name)]
        return Reference(field) if isinstance(field, types.BaseNamedTuple) else field


@lower_getattr_generic(Reference)
def _field(context: Any, builder: Any, kind: Reference, address: Any, name: str) -> Any:
    place = kind.record.fields.index(name)
    field = cgutils.gep_inbounds(builder, address, 0, place)
    return field if isinstance(kind.record[place], types.BaseNamedTuple) else builder.load(field)


@intrinsic
def by_reference(typing: Any, record: Any) -> Any:
    """A value with the same fields, which lasts until the calling function returns.

    A named tuple within it is handed on by its address too.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return Reference(record)(record), emit
