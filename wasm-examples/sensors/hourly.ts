// AssemblyScript. Writes each sensor's count, minimum, mean and maximum for the last whole hour
// before TRIGGER_TIME, and deletes the readings that are more than KEEP_HOURS older than that.
import { forEachLine } from "../summarise/lines";
import { append, fail, namesIn, remove } from "./files";
import { fileNameAt, HOUR_MS, isHourFile, numberIn, numericSetting, setting } from "./readings";

const READINGS = "/readings";
const RESULTS = "/hours";

class Summary {
  count: i32 = 0;
  sum: f64 = 0;
  min: f64 = f64.MAX_VALUE;
  max: f64 = -f64.MAX_VALUE;
}

const summaries = new Map<string, Summary>();

/** Skips a line that a power cut has left incomplete. */
function takeLine(start: usize, end: usize): void {
  const cells = String.UTF8.decodeUnsafe(start, end - start).split(",");
  const value = cells.length < 3 ? f64.NaN : numberIn(cells[1]);
  if (Number.isNaN(value)) return;
  const sensor = cells.slice(2).join(",");
  if (!summaries.has(sensor)) summaries.set(sensor, new Summary());
  const summary = summaries.get(sensor);
  summary.count++;
  summary.sum += value;
  summary.min = Math.min(summary.min, value);
  summary.max = Math.max(summary.max, value);
}

function rowFor(sensor: string): string {
  const summary = summaries.get(sensor);
  const mean = Math.round((1000 * summary.sum) / summary.count) / 1000;
  const quoted = `"${sensor.replaceAll('"', '""')}"`;
  return `${quoted},${summary.count},${summary.min},${mean},${summary.max}\n`;
}

// The clock is not used, because a catch-up run must summarise the hour that it was scheduled for.
const hourMs = Date.fromString(setting("TRIGGER_TIME")).getTime() - HOUR_MS;
const hourName = fileNameAt(hourMs);
const oldestKept = fileNameAt(hourMs - i64(Math.max(numericSetting("KEEP_HOURS"), 0)) * HOUR_MS);
const names = namesIn(READINGS);

if (names.includes(hourName) && !forEachLine(`${READINGS}/${hourName}`, takeLine))
  fail(`Can't read ${READINGS}/${hourName}.`);
const sensors = summaries.keys().sort();
const rows = sensors.map<string>((sensor: string): string => rowFor(sensor));
append(`${RESULTS}/${hourName}`, `sensor,readings,min,mean,max\n${rows.join("")}`);

for (let index = 0; index < names.length; index++) {
  if (isHourFile(names[index]) && names[index] < oldestKept) remove(`${READINGS}/${names[index]}`);
}
