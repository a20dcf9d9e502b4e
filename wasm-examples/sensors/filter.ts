// AssemblyScript. Takes one reading from an MQTT message, such as `21.5` on `sensors/boiler`, and
// prints an alert if it is above THRESHOLD. Given a directory, it also keeps every reading there.
import { append, fail } from "./files";
import { fileNameAt, numberIn, numericSetting, setting } from "./readings";

const MESSAGE_BYTES_MAX = 64;

function readMessage(): string {
  const buffer = new ArrayBuffer(MESSAGE_BYTES_MAX + 1);
  let filled = 0;
  for (let count = 1; count > 0 && filled < buffer.byteLength; filled += count)
    count = process.stdin.read(buffer, filled);
  if (filled > MESSAGE_BYTES_MAX) fail("The message is too long for a reading.");
  return String.UTF8.decodeUnsafe(changetype<usize>(buffer), filled).trim();
}

const reading = readMessage();
const value = numberIn(reading);
if (Number.isNaN(value)) fail(`The message "${reading}" is not a number.`);

const nowMs = Date.now();
const time = new Date(nowMs).toISOString();
if (process.argv.length > 1) {
  const topic = setting("MQTT_TOPIC");
  const sensor = topic.slice(topic.indexOf("/") + 1);
  append(`${process.argv[1]}/${fileNameAt(nowMs)}`, `${time},${reading},${sensor}\n`);
}
// A run that prints nothing publishes nothing.
if (value > numericSetting("THRESHOLD"))
  process.stdout.write(`{"time":"${time}","value":${value}}`);
