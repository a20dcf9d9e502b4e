import { expect, test } from "vitest";
import { VitalsHistory } from "./vitals-history.ts";

test("the history keeps the last reading of each minute, for four hours", () => {
  const history = new VitalsHistory();
  const add = (minute, load, temperatureC) =>
    history.add("pi", { atMs: minute * 60_000, load, temperatureC });
  add(1000, 9);
  add(1001, 1);
  add(1001.5, 2, -4.25);
  add(1239, 0);
  expect(history.of("pi").map(({ load }) => load)).toEqual([9, 2, 0]);
  add(1240.1, 0.07);
  expect(history.of("pi")).toEqual([
    { atMs: 1001 * 60_000, load: 2, temperatureC: -4.25 },
    { atMs: 1239 * 60_000, load: 0 },
    { atMs: 1240 * 60_000, load: 0.07 },
  ]);
  add(5000, 3);
  expect(history.of("pi")).toEqual([{ atMs: 5000 * 60_000, load: 3 }]);
  history.forget("pi");
  expect(history.of("pi")).toEqual([]);
});
