"""The errors and warnings that are meant for users. Any other exception is a bug of ours."""


class InputError(ValueError):
    """Data, a file or an argument cannot be used. The message names the cause."""


class InputTypeError(InputError, TypeError):
    """An `InputError` about the type of a value, such as text where a number is needed."""


class ConvergenceWarning(UserWarning):
    """A fit reached `max_iter` while its bound was still rising, or ended in a poor optimum.

    Or the draws of `vg.infer` failed a diagnostic.
    """
