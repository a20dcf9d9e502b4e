import { expect, test } from "vitest";
import { readSubmission } from "./job-schema.ts";

function nightly(Key, Encoding, DeleteOncePublished = false) {
  const Params = { SourcePath: "/var/spool", ReadWrite: true, DeleteOncePublished };
  const task = {
    Name: "main",
    Engine: { Type: "wasm", Params: { EntryModule: "builtin:copy" } },
    InputSources: [{ Source: { Type: "localDirectory", Params }, Target: "/in" }],
    ResultPaths: [{ Name: "out", Path: "/out" }],
    Publisher: { Type: "s3", Params: { Bucket: "uploads", Key, Encoding } },
  };
  return readSubmission({ Type: "daemon", Trigger: { Cron: "0 2 * * *" }, Tasks: [task] });
}

test.for([
  ["{nodeName}/{executionID}", "gzip", true],
  ["{nodeName}/", "gzip", true],
  ["{nodeName}/{date}/{time}", "gzip", false],
  ["{nodeName}", "plain", false],
])("a trigger may publish to %s as %s", (job) => {
  expect(nightly(...job).warnings).toEqual([]);
});

test.for([
  ["{nodeName}/{date}", "gzip", false],
  ["{date}/{time}", "plain", false],
])("a trigger that publishes to %s as %s is warned", (job) => {
  expect(nightly(...job).warnings).toEqual([expect.stringContaining("may overwrite each other")]);
});

test.for([
  ["{nodeName}", "plain", "{nodeName}/{executionID}"],
  ["{nodeName}/{date}/{time}.tar.gz", "gzip", "{nodeName}/{date}/{time}-{executionID}"],
])(
  "a job that deletes files and publishes to %s as %s is told its key",
  ([key, encoding, used]) => {
    expect(nightly(key, encoding, true).warnings).toEqual([
      expect.stringContaining(`go to ${used},`),
    ]);
  },
);

test.for(["{nodeName}", "{date}/{time}"])(
  "files are not deleted for an archive at %s, which another would replace",
  (key) => {
    expect(() => nightly(key, "gzip", true)).toThrow("would replace another's");
  },
);
