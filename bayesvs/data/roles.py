"""What the user says of the data, apart from the response and the candidates."""

from dataclasses import dataclass
from typing import Any

from bayesvs.families import Family


@dataclass(frozen=True)
class Roles:
    """The arguments that both constructors of the model share, as they were given."""

    always: Any = None
    treatment: Any = None
    weights: Any = None
    absorb: Any = None
    cluster: Any = None
    instruments: Any = None
    offset: Any = None
    exposure: Any = None
    family: Family | None = None
    missing: str = "drop"


NO_ROLES = Roles()
