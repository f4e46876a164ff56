"""python examples/checkout.py SOURCE...: say whom an attendant must ask for proof of age."""

import sys

import mwr

with mwr.Watcher("ages", at_least=25, accept=0.95, reject=0.2) as watcher:
    for number, source in enumerate(sys.argv[1:], 1):
        watcher.add(source, name=f"till {number}")
    for event in watcher:
        if event.event == "down":
            print(f"{event.source} is down: {event.cause}", flush=True)
        elif event.decision == "accept":
            print(f"{event.source}: customer {event.track} looks 25 or over", flush=True)
        elif event.decision:
            hint = f" (the picture is {event.doubt})" if event.doubt else ""
            print(f"{event.source}: ask customer {event.track} for proof{hint}", flush=True)
