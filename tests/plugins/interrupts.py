"""Interrupts a call at each point in turn where a signal handler could run.

    for interrupted in every_point():
        thing = make_thing()
        interrupted(thing.change, 1)
        check(thing)

The points are the start of each Python function and the return of each built-in one, in the
calling thread. The loop ends after the first call that has too few points to be interrupted.
"""

import gc
import itertools
import sys


class InterruptedCall:
    def __init__(self, point, error, handler):
        self.was_reached = False
        self._points_left, self._error, self._handler = point, error, handler
        self._raised = False

    def __call__(self, function, /, *args, **kwargs):
        """What the function returns, or None if it let the error out, as it must."""
        ignored = []  # Python cannot raise from a finalizer, and reports the exception instead.
        hook, sys.unraisablehook = sys.unraisablehook, lambda report: ignored.append(True)
        gc.disable()  # Or else other objects' finalizers would add points at random.
        try:
            sys.setprofile(self._count)
            result = function(*args, **kwargs)
        except BaseException as error:
            if self._raised and isinstance(error, self._error):
                return None
            raise
        finally:
            sys.setprofile(None)
            gc.enable()
            sys.unraisablehook = hook
        assert ignored or not self._raised, f"{function} swallowed {self._error.__name__}"
        return result

    def _count(self, frame, event, _):
        if event in ("call", "c_return") and frame.f_globals is not globals():
            self._points_left -= 1
            if self._points_left == 0:
                self.was_reached = True
                self._handler()
                if self._error is not None:
                    self._raised = True
                    raise self._error


def every_point(error=KeyboardInterrupt, handler=lambda: None):
    """At the point, calls `handler` and then raises the class `error`, unless that is None."""
    for point in itertools.count(1):
        call = InterruptedCall(point, error, handler)
        yield call
        if not call.was_reached:
            assert point > 1, "nothing was interrupted"
            return
