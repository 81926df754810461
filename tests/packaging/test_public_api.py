"""Everything public is permanent, so any change to it has to show in `public_api.txt`.

After a deliberate change, run tests/plugins/public_api.py to write that one anew.
"""

import re
from pathlib import Path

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
