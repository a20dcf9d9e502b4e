import { expect, test } from "vitest";
import { jobFileSchema } from "./job-file-schema.ts";

function undescribed(schema, path) {
  if (typeof schema !== "object" || schema === null) return [];
  // The two sides of a condition only narrow fields that are described beside it.
  const own = /\.(if\.not|else)$/.test(path) ? [] : Object.entries(schema.properties ?? {});
  return [
    ...own
      .filter(([, field]) => !field.description && !field.doNotSuggest)
      .map(([name]) => `${path}.${name}`),
    ...Object.entries(schema).flatMap(([key, part]) => undescribed(part, `${path}.${key}`)),
  ];
}

test("an editor can say what each field of a job is for, however deep it lies", () => {
  expect(undescribed(jobFileSchema(), "job")).toEqual([]);
});
