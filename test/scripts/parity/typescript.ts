import { writeFile } from "node:fs/promises";
import { type Reading, Unit } from "./lib/units.ts";

class Summary<T extends Reading> {
  readonly #values: number[] = [];

  constructor(private readonly unit: Unit) {}

  add({ value, unit }: T): this {
    if (unit === this.unit) this.#values.push(value);
    return this;
  }

  toJSON(): object {
    return {
      unit: this.unit,
      top: this.#values
        .toSorted((a, b) => a - b)
        .at(-1)
        ?.toFixed(1),
    };
  }
}

const readings = [
  { sensor: "a", value: 21.25, unit: Unit.Celsius },
  { sensor: "b", value: 40, unit: Unit.Percent },
] satisfies Reading[];
const summary = readings.reduce((all, each) => all.add(each), new Summary(Unit.Celsius));
await writeFile("work/summary.json", JSON.stringify(summary, null, 2));
console.log(JSON.stringify(summary), (await import("node:path")).sep);
