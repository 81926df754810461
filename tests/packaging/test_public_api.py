"""Everything public is permanent, so any change to it has to show in `public_api.txt`.

After a deliberate change, run tests/plugins/public_api.py to write that one anew.
"""

import re
from pathlib import Path

import pytest
from public_api import SNAPSHOT, describe

import unigpu


def test_the_public_api_is_as_recorded():
    assert list(describe()) == SNAPSHOT.read_text().splitlines(), __doc__


def test_type_checkers_see_the_same_names():
    text = Path(unigpu.__file__).read_text().partition("TYPE_CHECKING:")[2]
    assert sorted(re.findall(r"\b(\w+) as \1\b", text)) == sorted(unigpu.__all__)


def test_threads_may_all_be_first_to_use_a_name(project):
    source = """
        import sys, threading, unigpu
        from concurrent.futures import ThreadPoolExecutor

        sys.setswitchinterval(1e-5)
        start = threading.Barrier(len(unigpu.__all__))
        with ThreadPoolExecutor(start.parties) as pool:
            found = pool.map(lambda name: (start.wait(), getattr(unigpu, name))[1], unigpu.__all__)
            print([value.__name__ for value in found] == unigpu.__all__)
    """
    assert project.script(source) == "True\n"


@pytest.mark.parametrize("module", ["numpy", "unigpu.cpu.driver", "unigpu._runtime.code.module"])
def test_a_fork_during_a_lazy_import_waits_for_it(project, module):
    source = f"""
        import os, signal, sys, threading, time, warnings, unigpu

        class Slow:
            def find_spec(self, name, *_):
                if name.startswith({module!r}) and not importing.is_set():
                    importing.set()
                    time.sleep(0.3)

        def work():
            unigpu.device("cpu").compile("__global__ void k() {{}}")

        warnings.simplefilter("ignore", DeprecationWarning)  # Of a fork beside threads.
        importing = threading.Event()
        sys.meta_path.insert(0, Slow())
        threading.Thread(target=work).start()
        assert importing.wait(60)
        if not (pid := os.fork()):
            signal.alarm(60)
            work()
            os._exit(0)
        print(os.waitpid(pid, 0)[1])
    """
    assert project.script(source) == "0\n"
