"""Expand `**options` into named keywords, for `help`, `inspect` and validation."""

import functools
import inspect
import re
from annotationlib import Format, type_repr
from collections.abc import Callable
from inspect import Parameter

from rsfeature.errors import UnexpectedKeywordError
from rsfeature.keywords import list_keywords
from rsfeature.storage.urls import redact_credentials


def accept_keywords[**P, Result](group: type) -> Callable[[Callable[P, Result]], Callable[P, Result]]:
    """Make a function take exactly the options of `group`, and add them to its numpydoc parameters."""

    def decorate_function(function: Callable[P, Result]) -> Callable[P, Result]:
        # Evaluating the annotations would load the lazy imports that they name.
        signature = inspect.signature(function, annotation_format=Format.STRING)
        parameters, lines = list(signature.parameters.values())[:-1], []
        for name, annotation, default, description in list_keywords(group):
            parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation))
            type_name = re.sub(r"\b(typing|collections\.abc)\.", "", type_repr(annotation))
            lines.append(f"{name} : {type_name}, default {default!r}\n    {description.text}\n")
        signature = signature.replace(parameters=parameters)

        @functools.wraps(function)
        def call_function(*arguments: P.args, **keywords: P.kwargs) -> Result:
            for name in sorted(keywords.keys() - signature.parameters.keys()):
                value = redact_credentials(repr(keywords[name]))
                raise UnexpectedKeywordError(
                    f"{function.__qualname__} does not take {name}={value:.60}, which would have no effect. "
                    f"Remove it; the options are {', '.join(group.__annotations__)}."
                )
            return function(*arguments, **keywords)

        call_function.__signature__ = signature  # type: ignore[attr-defined]
        annotations = {item.name: item.annotation for item in parameters if item.name != "self"}
        call_function.__annotations__ = annotations | {"return": signature.return_annotation}
        head, heading, tail = (function.__doc__ or "").partition("\nReturns\n")
        call_function.__doc__ = "".join([head, *lines, heading, tail])
        return call_function

    return decorate_function
