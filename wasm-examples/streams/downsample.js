// Emits each sensor's count, minimum, mean and maximum for each minute.

/** @type {Script.OnMessage} */
export function onMessage(message, state) {
  const { value } = JSON.parse(message.text);
  if (typeof value !== "number") throw new Error(`${message.text} has no number as its value`);
  state.sensors ??= {};
  state.sensors[message.topic] ??= { count: 0, sum: 0, min: value, max: value };
  const sensor = state.sensors[message.topic];
  sensor.count++;
  sensor.sum += value;
  sensor.min = Math.min(sensor.min, value);
  sensor.max = Math.max(sensor.max, value);
}

/** @type {Script.OnTick} */
export function onTick(time, state, emit) {
  const until = new Date(time).toISOString();
  for (const [sensor, { count, sum, min, max }] of Object.entries(state.sensors ?? {}))
    emit({ until, sensor, count, min, mean: sum / count, max });
  state.sensors = {};
}
