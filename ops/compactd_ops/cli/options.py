"""Flags that several commands share. Any flag `--a-b` also reads the variable COMPACTD_A_B.

A flag that is no setting, such as one that confirms a deletion, opts out with `allow_config=False`.
"""

from typing import Annotated

from cyclopts import Parameter

Url = Annotated[str | None, Parameter(name="--url", help="The Redis that holds the sessions.")]
Namespace = Annotated[str, Parameter(name="--namespace", help="Whose sessions these are.")]
Ceiling = Annotated[
    int | None,
    Parameter(
        name="--ceiling",
        help="Tokens that a request may not pass. By default the model's limit, up to 200,000.",
    ),
]
Json = Annotated[bool, Parameter(name="--json", help="Print JSON, for programs.", show_default=False)]
