import io
import threading
import time
from contextlib import contextmanager

from mwr import Watcher
from tests.clips import scene
from tests.support import AGES, portrait

SIZE = (320, 240)
EMPTY, ADULT = scene(SIZE), scene(SIZE, (portrait(160), (40, 20)))


def jpeg(image):
    image.save(saved := io.BytesIO(), "JPEG", quality=90)
    return saved.getvalue()


class Heard(list):
    def of(self, source, *kinds):
        return [e for e in list(self) if e.source == source and e.event in (kinds or [e.event])]

    def kinds(self, source):
        return [each.event for each in self.of(source)]

    def wait_for(self, source, kind, count=1):
        end = time.monotonic() + 40
        while len(self.of(source, kind)) < count:
            assert time.monotonic() < end, self
            time.sleep(0.01)
        return self.of(source, kind)[count - 1]


@contextmanager
def watching(**options):
    """A watcher, and the list of its events, which another thread fills."""
    heard = Heard()
    with Watcher(AGES, device="cpu", **options) as watcher:
        (thread := threading.Thread(target=heard.extend, args=(watcher,), daemon=True)).start()
        yield watcher, heard
    thread.join(20)
    assert not thread.is_alive()
