// Emits the mean of each sensor's last five readings.
const WINDOW = 5;

/** @type {Script.OnMessage} */
export function onMessage(message, state, emit) {
  const value = Number(message.text.trim() || Number.NaN);
  if (!Number.isFinite(value)) throw new Error(`"${message.text}" is not a number`);
  const readings = [...(state[message.topic] ?? []), value].slice(-WINDOW);
  state[message.topic] = readings;
  const mean = readings.reduce((sum, each) => sum + each) / readings.length;
  emit(Number(mean.toFixed(2)));
}
