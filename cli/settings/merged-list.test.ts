import { expect, test } from "vitest";
import { mergedList } from "./merged-list.ts";

test.for([
  ["allow-path", "/logs /data/:rw", "/data:ro /etc", "/logs /data:ro /etc"],
  ["allow-topic", "a/#:rw b/#", "a/#", "b/# a/#"],
  ["allow-setting", "cpu label=a* label=b*", "label=a1 label=a2", "cpu label=a1 label=a2"],
  ["label", "site=bergen floor=2", "site=oslo", "floor=2 site=oslo"],
  ["resource", "TPU=2 cam=/dev/a cam=/dev/b x=1", "tpu=3 cam=/dev/c", "x=1 tpu=3 cam=/dev/c"],
  ["max-per-job", "cpu=1 memory=1GiB", "CPU=2", "memory=1GiB CPU=2"],
  ["allow-env", "A B", "A C", "B A C"],
  ["orchestrator", "https://wrong", "https://right", "https://right"],
  ["allow-upgrade", "old", "new", "new"],
])("%s: %s, and then %s, is %s", ([setting, earlier, given, merged]) => {
  expect(mergedList(setting, earlier.split(" "), given.split(" "))).toEqual(merged.split(" "));
});
