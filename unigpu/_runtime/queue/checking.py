"""The one seam between the runtime and a device that checks programs, such as `cpu+check`."""

from __future__ import annotations

from functools import partial

from unigpu._runtime.context import Context
from unigpu._runtime.native.core import Once, Resource, uninterrupted
from unigpu.backend import Checking


class Checker:
    """What the runtime reports of a program. This one, for every other device, ignores it."""

    is_on = False
    """If so, each array is an allocation of its own, and only the program's waits order work."""

    def stream_waited(self, stream: int) -> None:
        """The program waited for the stream, or saw that it was done."""

    def event_waited(self, event: int) -> None:
        """The program waited for the event, or saw that it was done."""

    def shown_to_host(self, address: int, nbytes: int) -> None:
        """Something that the checker cannot watch may now write the range."""

    def exported_unordered(self, address: int, nbytes: int) -> None:
        """Raises `CheckError` if a write to the range was not waited for."""

    def lend(self, resource: Resource, address: int, nbytes: int) -> None:
        """Kernels may use a range that the device did not allocate, while `resource` lasts."""


class _ReportingChecker(Checker):
    is_on = True

    def __init__(self, driver: Checking) -> None:
        self._driver = driver
        self._loans: set[tuple[Resource, int, int]] = set()

    def stream_waited(self, stream: int) -> None:
        self._driver.note_stream_waited(stream)

    def event_waited(self, event: int) -> None:
        self._driver.note_event_waited(event)

    def shown_to_host(self, address: int, nbytes: int) -> None:
        if nbytes:
            self._driver.note_host_view(address, nbytes)

    def exported_unordered(self, address: int, nbytes: int) -> None:
        if nbytes:
            self._driver.check_unordered_export(address, nbytes)

    def lend(self, resource: Resource, address: int, nbytes: int) -> None:
        if nbytes and (resource, address, nbytes) not in self._loans:
            self._begin_loan((resource, address, nbytes))

    @uninterrupted
    def _begin_loan(self, loan: tuple[Resource, int, int]) -> None:
        resource, address, nbytes = loan
        self._driver.note_borrowed(address, nbytes)
        resource.add_cleanup(Once(self._driver.note_returned, address, nbytes))
        resource.add_cleanup(partial(self._loans.discard, loan))
        self._loans.add(loan)


def checker_for(context: Context) -> Checker:
    driver = context.driver
    if context.supports("check") and isinstance(driver, Checking):
        return _ReportingChecker(driver)
    return Checker()
