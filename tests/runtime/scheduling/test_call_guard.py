from concurrent.futures import ThreadPoolExecutor, wait

from mwr.runtime.scheduling.call_guard import CallGuard


def test_nothing_is_released_while_a_call_is_in_progress():
    guard, events = CallGuard(), []
    with ThreadPoolExecutor(1) as pool, guard:
        wait([pool.submit(guard.close, lambda: events.append("released"))], timeout=0.3)
        events.append("call ended")
    assert events == ["call ended", "released"]
