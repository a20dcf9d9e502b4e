// AssemblyScript. Prints the count, minimum, mean and maximum of each sensor in a CSV file with
// the columns `sensor` and `value`. It reads as it goes, so the file may be of any size.
import { forEachLine } from "./lines";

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
let separator = ",";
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

/** Splits at the separator, except between quotes. */
function cellsOf(line: string): string[] {
  const cells = [""];
  let isQuoted = false;
  for (let at = 0; at < line.length; at++) {
    const character = line.charAt(at);
    if (character === '"') isQuoted = !isQuoted;
    else if (character === separator && !isQuoted) cells.push("");
    else cells[cells.length - 1] += character;
  }
  return cells.map<string>((cell: string): string => cell.trim());
}

/** Skips a title or a blank line above the header. */
function tryHeader(line: string): void {
  separator = line.includes(";") ? ";" : line.includes("\t") ? "\t" : ",";
  const names = cellsOf(line.toLowerCase());
  columnCount = names.length;
  valueColumn = names.indexOf("value");
  sensorColumn = valueColumn < 0 ? -1 : names.indexOf("sensor");
}

/** Only a sign, digits and one decimal mark: `f64.parse` alone would read a date as its year. */
function numberIn(cell: string): f64 {
  // Where the comma does not separate cells, spreadsheets use it as the decimal mark.
  const text = (separator === "," ? cell : cell.replace(",", ".")).replace("\u2212", "-");
  for (let at = 0; at < text.length; at++) {
    if (!(at === 0 ? "+-0123456789." : "0123456789.").includes(text.charAt(at))) return f64.NaN;
  }
  return text.indexOf(".") === text.lastIndexOf(".") ? f64.parse(text) : f64.NaN;
}

function takeLine(line: string): void {
  lineNumber++;
  if (sensorColumn < 0) {
    tryHeader(line);
    return;
  }
  const cells = cellsOf(line);
  if (cells.join("") === "") return;
  const fitsHeader =
    cells.length > max(sensorColumn, valueColumn) && cells.slice(columnCount).join("") === "";
  const value = fitsHeader && cells[sensorColumn] !== "" ? numberIn(cells[valueColumn]) : f64.NaN;
  if (Number.isNaN(value)) {
    if (skipped++ === 0) firstSkipped = `line ${lineNumber}: ${line}`;
    return;
  }
  const sensor = cells[sensorColumn];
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
