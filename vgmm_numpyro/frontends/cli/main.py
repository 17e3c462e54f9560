"""The `vgmm` command: from its arguments to an exit status, with no traceback for a mistake."""

import io
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import Any

from vgmm_numpyro.errors import InputError
from vgmm_numpyro.frontends.cli import commands
from vgmm_numpyro.frontends.cli.arguments import parser
from vgmm_numpyro.frontends.cli.inputs import tell

BAD_INPUT, OUR_BUG, INTERRUPTED = 2, 70, 130


def main(argv: Sequence[str] | None = None) -> int:
    options = parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may have letters that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status: int = getattr(commands, options.command)(options)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        tell(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        return BAD_INPUT
    except (InputError, MemoryError) as error:
        tell(f"error: {str(error) or 'there is not enough memory'}")
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception:
        traceback.print_exc()
        tell("internal error: this is a bug in vgmm; please report it with the traceback above")
        return OUR_BUG
    return status


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    tell(f"warning: {message}")
