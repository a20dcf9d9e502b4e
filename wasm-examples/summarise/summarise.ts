// AssemblyScript. Prints the count, minimum, mean and maximum of each sensor in a CSV file with
// the columns `sensor` and `value`. It reads as it goes, so the file may be of any size.
import { forEachLine, LINE_BYTES_MAX } from "./lines";
import { Row } from "./row";

const PLUS: u8 = 43;
const COMMA: u8 = 44;
const MINUS: u8 = 45;
const POINT: u8 = 46;
const ZERO: u8 = 48;
/** U+2212 in UTF-8, read as a little-endian number. */
const LONG_MINUS: u32 = 0x9288e2;

class Summary {
  count: i32 = 0;
  sum: f64 = 0;
  min: f64 = f64.MAX_VALUE;
  max: f64 = -f64.MAX_VALUE;

  add(value: f64): void {
    this.count++;
    this.sum += value;
    this.min = Math.min(this.min, value);
    this.max = Math.max(this.max, value);
  }
}

const summaries = new Map<string, Summary>();
const row = new Row(LINE_BYTES_MAX);
let separator = COMMA;
let sensorColumn = -1;
let valueColumn = -1;
let columnCount = 0;
let lineNumber = 0;
let skipped = 0;
let firstSkipped = "";

function fail(message: string): void {
  process.stderr.write(`${message}\n`);
  process.exit(1);
}

/** Skips a title or a blank line above the header. */
function tryHeader(start: usize, end: usize): void {
  const line = String.UTF8.decodeUnsafe(start, end - start);
  separator = u8((line.includes(";") ? ";" : line.includes("\t") ? "\t" : ",").charCodeAt(0));
  row.split(start, end, separator);
  columnCount = row.cellCount;
  const names: string[] = [];
  for (let cell = 0; cell < columnCount; cell++) names.push(row.textOf(cell).toLowerCase());
  valueColumn = names.indexOf("value");
  sensorColumn = valueColumn < 0 ? -1 : names.indexOf("sensor");
}

/** Only a sign, digits and one decimal mark, so that a date is not read as its year. */
function numberIn(start: usize, end: usize): f64 {
  const first = load<u8>(start);
  const isLongMinus = (load<u32>(start) & 0xffffff) === LONG_MINUS;
  const signBytes = isLongMinus ? 3 : first === PLUS || first === MINUS ? 1 : 0;
  let digits = f64.NaN;
  let divisor: f64 = 1;
  let hasMark = false;
  for (let at = start + signBytes; at < end; at++) {
    const byte = load<u8>(at);
    // Where the comma does not separate cells, spreadsheets use it as the decimal mark.
    if (!hasMark && (byte === POINT || (byte === COMMA && separator !== COMMA))) hasMark = true;
    else if (byte < ZERO || byte > ZERO + 9) return f64.NaN;
    else {
      digits = (Number.isNaN(digits) ? 0 : digits * 10) + f64(byte - ZERO);
      if (hasMark) divisor *= 10;
    }
  }
  return (isLongMinus || first === MINUS ? -digits : digits) / divisor;
}

function takeLine(start: usize, end: usize): void {
  lineNumber++;
  if (sensorColumn < 0) {
    tryHeader(start, end);
    return;
  }
  row.split(start, end, separator);
  if (row.isEmptyFrom(0)) return;
  const fitsHeader = row.cellCount > max(sensorColumn, valueColumn) && row.isEmptyFrom(columnCount);
  const sensor = fitsHeader ? row.textOf(sensorColumn) : "";
  const value =
    sensor.length > 0 ? numberIn(row.startOf(valueColumn), row.endOf(valueColumn)) : f64.NaN;
  if (Number.isNaN(value)) {
    if (skipped++ === 0)
      firstSkipped = `line ${lineNumber}: ${String.UTF8.decodeUnsafe(start, end - start)}`;
    return;
  }
  if (!summaries.has(sensor)) summaries.set(sensor, new Summary());
  summaries.get(sensor).add(value);
}

function oneDecimal(value: f64): string {
  return (Math.round(value * 10) / 10).toString();
}

function printRow(name: string, figures: string[]): void {
  const columns = figures.map<string>((figure: string): string => ` ${figure.padStart(8)}`);
  console.log(name.padEnd(20) + columns.join(""));
}

const path = process.argv.length > 1 ? process.argv[1] : "/inputs/readings.csv";
if (!forEachLine(path, takeLine))
  fail(
    `Can't read ${path}. Give the CSV file's path as an argument: with curl, -F arg=/inputs/NAME.`,
  );
if (sensorColumn < 0) fail(`${path} has no header with the columns sensor and value.`);

printRow("sensor", ["readings", "min", "mean", "max"]);
const sensors = summaries.keys().sort();
for (let index = 0; index < sensors.length; index++) {
  const summary = summaries.get(sensors[index]);
  const mean = summary.sum / summary.count;
  printRow(sensors[index], [
    summary.count.toString(),
    oneDecimal(summary.min),
    oneDecimal(mean),
    oneDecimal(summary.max),
  ]);
}
if (skipped > 0)
  console.log(
    `Rows skipped for want of a sensor and a plain number: ${skipped}. The first is ${firstSkipped}`,
  );
