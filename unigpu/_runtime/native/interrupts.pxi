# Holding Ctrl-C back while a driver makes or destroys an object.
#
# A signal is most likely to arrive during the slow call itself. Its exception would then be raised
# before anyone had taken note of the result, and the object would leak.

cdef extern from *:
    """
    #include <signal.h>

    static struct sigaction unigpu_usual_action;
    static volatile sig_atomic_t unigpu_sigint_arrived;
    static int unigpu_holding;

    static void unigpu_note_sigint(int number) { unigpu_sigint_arrived = 1; }

    static int unigpu_hold_sigint(void) {
      struct sigaction noting = {.sa_handler = unigpu_note_sigint, .sa_flags = SA_RESTART};
      if (unigpu_holding || sigaction(SIGINT, NULL, &unigpu_usual_action)) return 0;
      if (unigpu_usual_action.sa_handler == SIG_DFL || unigpu_usual_action.sa_handler == SIG_IGN) return 0;
      unigpu_sigint_arrived = 0;
      return unigpu_holding = sigaction(SIGINT, &noting, NULL) == 0;
    }

    static void unigpu_release_sigint(int deliver) {
      if (!unigpu_holding) return;
      sigaction(SIGINT, &unigpu_usual_action, NULL);
      unigpu_holding = 0;
      if (deliver && unigpu_sigint_arrived) raise(SIGINT);
    }
    """
    bint hold_sigint "unigpu_hold_sigint"()
    void release_sigint "unigpu_release_sigint"(bint deliver)

cdef unsigned long main_thread = threading.main_thread().ident


cdef inline bint handles_signals() noexcept:
    return <unsigned long>PyThread_get_thread_ident() == main_thread


def _adopt_main_thread():
    global main_thread
    main_thread = PyThread_get_thread_ident()
    release_sigint(False)


os.register_at_fork(after_in_child=_adopt_main_thread)


cdef object call_uninterrupted(function, tuple arguments, dict options=None):
    cdef bint holds = handles_signals() and hold_sigint()
    try:
        if holds:
            PyErr_CheckSignals()  # One that came earlier is raised before anything has changed.
        return function(*arguments) if options is None else function(*arguments, **options)
    finally:
        if holds:
            release_sigint(True)


cdef class uninterrupted:
    """Decorates a function during which Ctrl-C is held back. It must not wait for queued work."""

    cdef dict __dict__

    def __init__(self, function):
        update_wrapper(self, function)

    def __get__(self, instance, owner):
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *arguments, **options):
        return call_uninterrupted(self.__wrapped__, arguments, options)


@cython.final
cdef class Once:
    """A release that is safe to ask for again: only after the driver's refusal is it repeated.

    After any other exception nobody knows whether the driver was reached, and a leak does less harm
    than a second release.
    """

    cdef object function
    cdef tuple arguments

    def __init__(self, function, *arguments):
        self.function, self.arguments = function, arguments

    def __call__(self):
        cdef bint holds = handles_signals() and hold_sigint()
        function = None
        try:
            PyErr_CheckSignals()
            function, self.function = self.function, None
            if function is not None:
                function(*self.arguments)
        except Error:
            if function is not None:
                self.function = function
            raise
        finally:
            if holds:
                release_sigint(True)
