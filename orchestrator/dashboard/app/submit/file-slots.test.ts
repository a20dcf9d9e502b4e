import { beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { loadLibraries } from "../state/libraries.ts";
import { withStoredReplaced } from "./file-slots.ts";

beforeAll(loadLibraries);

const stored = (Target, Params) => ({ Source: { Type: "inline", Params }, Target });
const withInputs = (...InputSources) => ({ Tasks: [{ InputSources }] });

test("in JSON, a file replaces every copy of the content of its name", () => {
  const job = (Params) => ({ Job: withInputs(stored("/a/x", Params), stored("/b/x", Params)) });
  const text = JSON.stringify(job({ Blob: "1f", Size: 9 }), null, 2);
  expect(JSON.parse(withStoredReplaced(text, "x"))).toEqual(job({ File: "x" }));
});

test("a directory is replaced only by an archive, and stays a directory", () => {
  const text = `tasks:
  - inputsources:
      - source:
          type: inline
          params:
            blob: 1f
            mediatype: application/gzip
        target: /site # kept
`;
  expect(withStoredReplaced(text, "site")).toBe(text);
  const replaced = withStoredReplaced(text, "site.tar.gz");
  expect(replaced).toContain("target: /site # kept");
  expect(parse(replaced).tasks[0].inputsources[0].source.params).toEqual({
    File: "site.tar.gz",
    MediaType: "application/gzip",
  });
});

test("a job that already names the file, or that can't be read, stays as it is", () => {
  const named = JSON.stringify(
    withInputs(stored("/a/x", { File: "x" }), stored("/b/x", { Blob: "1f" })),
  );
  for (const text of [named, "Tasks: [", ""]) expect(withStoredReplaced(text, "x")).toBe(text);
});
