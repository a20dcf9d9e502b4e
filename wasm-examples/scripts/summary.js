// Prints the count, minimum, mean and maximum of each sensor in CSV files that have the columns
// `sensor` and `value`, without quotes. It reads line by line, so a file may be of any size.
import { createReadStream, readdirSync } from "node:fs";
import { createInterface } from "node:readline";

const directory = process.argv[2] ?? "/inputs";
const sensors = new Map();

for (const name of readdirSync(directory).filter((each) => each.endsWith(".csv"))) {
  let columns;
  for await (const line of createInterface({ input: createReadStream(`${directory}/${name}`) })) {
    const cells = line.split(",");
    if (!columns) {
      const names = cells.map((cell) => cell.trim());
      columns = { sensor: names.indexOf("sensor"), value: names.indexOf("value") };
      if (columns.sensor >= 0 && columns.value >= 0) continue;
      throw new Error(`${name} needs the comma-separated columns sensor and value`);
    }
    if (line === "") continue;
    const value = Number(cells[columns.value] || Number.NaN);
    if (Number.isNaN(value)) throw new Error(`${name} has a line with no number: ${line}`);
    let sensor = sensors.get(cells[columns.sensor]);
    if (!sensor) {
      sensor = { count: 0, sum: 0, min: value, max: value };
      sensors.set(cells[columns.sensor], sensor);
    }
    sensor.count++;
    sensor.sum += value;
    if (value < sensor.min) sensor.min = value;
    if (value > sensor.max) sensor.max = value;
  }
}

for (const [name, { count, sum, min, max }] of sensors) {
  const [low, mean, high] = [min, sum / count, max].map((number) => number.toFixed(2));
  console.log(`${name}: ${count} readings, min ${low}, mean ${mean}, max ${high}`);
}
