"""Reports a switch's position once it has held for two seconds, and ignores shorter changes."""

HOLD_MS = 2000


def on_message(message, state, emit):
    switch = state.setdefault(message.topic, {"reported": None, "position": None, "since": 0})
    if message.text != switch["position"]:
        report(message.topic, switch, message.time, emit)
        switch.update(position=message.text, since=message.time)


def on_tick(time, state, emit):
    for topic, switch in state.items():
        report(topic, switch, time, emit)


def report(topic, switch, time, emit):
    if switch["position"] != switch["reported"] and time - switch["since"] >= HOLD_MS:
        switch["reported"] = switch["position"]
        emit({"switch": topic, "position": switch["position"], "since": switch["since"]})
