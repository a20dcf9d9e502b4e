import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { fromRoot } from "../support/environment.ts";
import { inline } from "../support/guests.ts";
import { useSandbox } from "../support/sandbox.ts";

const { run } = useSandbox();
const SUMMARISE = readFileSync(fromRoot("wasm-examples/summarise/summarise.wasm"));
const CLEAN = "time,sensor,value\n1,a,-1.5\n2,a,3.5\n";
const SUMMARY =
  "sensor               readings      min     mean      max\na                           2     -1.5      1.0      3.5\n";

async function summarise(csv) {
  const task = { InputSources: [{ Source: inline(csv), Target: "/inputs/readings.csv" }] };
  return (await run(SUMMARISE, [], { task })).stdout;
}

test.for([
  CLEAN,
  CLEAN.replaceAll("\n", "\r"),
  `\ufeffReadings\r\n\r\n${CLEAN.replaceAll("\n", "\r\n")}`,
  '\ufeffValue;Sensor\n\u22121,5;"a"\n\n3,5;a',
])("the example reads %j like a clean file", async (csv) => {
  expect(await summarise(csv)).toBe(SUMMARY);
});

test.for(["3,a,18.9-", "3,a,2026-06-01", "3,a,14,4", "Total,,2", "3,a"])(
  "the example skips %j, and says so",
  async (row) => {
    const skipped = `Rows skipped for want of a sensor and a plain number: 1. The first is line 4: ${row}\n`;
    expect(await summarise(`${CLEAN}${row}\n`.replaceAll("\n", "\r\n"))).toBe(SUMMARY + skipped);
  },
);
