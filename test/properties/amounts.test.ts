import fc from "fast-check";
import { expect } from "vitest";
import { formatDuration, parseDuration } from "../../core/base/duration.ts";
import { formatBytes, parseBytes, parseCpu } from "../../core/base/units.ts";
import { anyText, joined, property, soup, unlessRefused } from "../support/properties.ts";

const UNIT_MS = { ms: 1, s: 1000, M: 60_000, h: 3_600_000, d: 86_400_000 };
const SIZE_UNITS = { "": 1, b: 1, k: 1e3, KiB: 2 ** 10, MB: 1e6, Mi: 2 ** 20, GiB: 2 ** 30 };
const space = fc.constantFrom("", " ");
const thousandths = (count) => `${Math.floor(count / 1000)}.${`${count % 1000}`.padStart(3, "0")}`;

property("a printed duration reads back", [fc.integer({ min: 0, max: 3650 * UNIT_MS.d })], (ms) =>
  expect(parseDuration(formatDuration(ms))).toBe(ms),
);

const part = fc.tuple(fc.nat(800), space, fc.constantFrom(...Object.keys(UNIT_MS)), space);

property(
  "a duration is the sum of its parts",
  [fc.array(part, { minLength: 1, maxLength: 4 })],
  (parts) =>
    expect(parseDuration(parts.flat().join(""))).toBe(
      parts.reduce((sum, [amount, , unit]) => sum + amount * UNIT_MS[unit], 0),
    ),
);

property(
  "cores and millicores are read exactly",
  [fc.integer({ min: 0, max: 999_999_999 })],
  (milli) => {
    expect(parseCpu(`${milli}m`)).toBe(milli / 1000);
    expect(parseCpu(thousandths(milli))).toBe(milli / 1000);
  },
);

property(
  "a size agrees with whole-number arithmetic",
  [fc.nat(9_999_999), space, fc.constantFrom(...Object.keys(SIZE_UNITS))],
  (count, gap, unit) =>
    expect(parseBytes(thousandths(count) + gap + unit)).toBe(
      Number((BigInt(count) * BigInt(SIZE_UNITS[unit]) + 500n) / 1000n),
    ),
);

property(
  "a printed size reads back to within its rounding",
  [fc.integer({ min: 0, max: 2 ** 52 })],
  (size) => expect(Math.abs(parseBytes(formatBytes(size)) - size)).toBeLessThanOrEqual(size / 20),
);

for (const [parse, unit] of [
  [parseDuration, "s"],
  [parseCpu, "m"],
  [parseBytes, "MiB"],
]) {
  property(
    `${parse.name} gives an amount or a refusal`,
    [fc.oneof(anyText, soup(..."019. -+esmhdkib", "999999999", unit))],
    (text) => {
      const amount = unlessRefused(() => parse(text)) ?? 0;
      expect(amount >= 0 && amount <= Number.MAX_SAFE_INTEGER).toBe(true);
    },
  );

  property(
    `${parse.name} does not join two numbers into one`,
    [joined(fc.nat(99), fc.constantFrom(" ", "  ", " .", ". "), fc.nat(99))],
    (numbers) => expect(unlessRefused(() => parse(numbers + unit))).toBeUndefined(),
    1,
  );
}
