import { expect, test } from "vitest";
import { formatBytes, parseBytes, parseCpu } from "../base/units.ts";
import { addResources, NO_RESOURCES, subtractResources } from "./resources.ts";

test.for([
  ["500m", 0.5],
  ["2", 2],
  ["1.5", 1.5],
  [".25", 0.25],
  ["100 M", 0.1],
  ["1.001", 1.001],
  ["0.2999", 0.299],
])("%s is %d cores", ([text, cores]) => {
  expect(parseCpu(text)).toBe(cores);
});

test.for([
  ["1Gb", 1e9],
  ["100m", 1e8],
  ["128MiB", 2 ** 27],
  ["512 Mi", 2 ** 29],
  ["1.5ki", 1536],
  ["12", 12],
  ["12b", 12],
])("%s is %d bytes", ([text, bytes]) => {
  expect(parseBytes(text)).toBe(bytes);
});

test.for(["", "-1", "1 ,5", "two", "1e3", "0.0001", "1.2.3"])("%j is no amount of CPU", (text) => {
  expect(() => parseCpu(text)).toThrow("is not an amount of CPU");
});

test.for(["", "-1GB", "1,5,5GB", "GB", "1XB", "1iB", "99EB"])("%j is no size", (text) => {
  expect(() => parseBytes(text)).toThrow("is not a size");
});

test("sizes are shown in their largest unit", () => {
  expect([0, 1023, 1024, 1.5 * 2 ** 30].map(formatBytes)).toEqual([
    "0 B",
    "1023 B",
    "1 KiB",
    "1.5 GiB",
  ]);
});

test("adding and taking away CPU never drifts", () => {
  const tenth = { ...NO_RESOURCES, CPU: 0.1 };
  const sum = Array(30)
    .fill(tenth)
    .reduce((a, b) => addResources(a, b));
  expect(sum.CPU).toBe(3);
  expect(Array(30).fill(tenth).reduce(subtractResources, sum).CPU).toBe(0);
});
