import { expect, test } from "vitest";
import { tablesFrom } from "./table-settings.ts";

test("a table's path and its options are read in any order", () => {
  const settings = [
    "m.decimal=,",
    "m=/data/day=1/{a,b}.csv",
    "m.Types.serial no.=text",
    "m.types.Id=number",
    "m.Columns=a, b",
    "log=/var/log",
    "log.Pattern=level=(?<level>\\w+)",
  ];
  expect(tablesFrom(settings)).toEqual({
    m: {
      Path: "/data/day=1/{a,b}.csv",
      Decimal: ",",
      Types: { "serial no.": "text", Id: "number" },
      Columns: ["a", "b"],
    },
    log: { Path: "/var/log", Pattern: "level=(?<level>\\w+)" },
  });
});

test.for(["/data/a.csv", "m=", "m.Types=text", "m.Header.x=1"])("%s is refused", (setting) => {
  expect(() => tablesFrom([setting])).toThrow("is not a table or one of its options");
});

test("a second path does not silently replace the first", () => {
  expect(() => tablesFrom(["m=/a.csv", "m=/b.csv"])).toThrow("is given twice");
});
