import { applyPatch } from "diff";
import fc from "fast-check";
import { expect, test } from "vitest";
import { diffLines } from "../../core/api/diff-lines.ts";
import { readSubmission } from "../../core/jobfile/schema/job-schema.ts";
import { jobDiff } from "./job-diff.ts";
import { Redaction } from "./redaction.ts";
import { textDiff } from "./text-diff.ts";

const specOf = (task) =>
  readSubmission({
    Type: "batch",
    Tasks: [{ Name: "main", Engine: { Type: "docker", Params: { Image: "a" } }, ...task }],
  }).spec;
const shown = async (before, after) => {
  const sources = { readBlob: async () => undefined, secrets: async () => [] };
  return diffLines(await jobDiff(specOf(before), specOf(after), sources));
};
const withInput = (Type, Params) => ({
  InputSources: [{ Source: { Type, Params }, Target: "/in" }],
});
const withUrl = (URL) => withInput("inline", { URL });
const withFile = (bytes) => withUrl(`data:;base64,${Buffer.from(bytes).toString("base64")}`);

test("a text's diff is a patch that turns one side into the other", () => {
  const text = fc.array(fc.constantFrom("a\n", "b\n", "c", "\n", "-\n"), { maxLength: 40 });
  fc.assert(
    fc.property(text, text, (left, right) => {
      const [before, after] = [left.join(""), right.join("")];
      const patch = textDiff(before, after, new Redaction([])).join("\n");
      expect(applyPatch(before, patch)).toBe(after);
    }),
  );
});

test("texts with nothing in common are cut short", () => {
  const text = (word) => Array.from({ length: 5000 }, (_, at) => `${word}${at}\n`).join("");
  const lines = textDiff(text("a"), text("b"), new Redaction([]));
  expect(lines.slice(0, 2)).toEqual(["@@ -1,5000 +1,5000 @@", "-a0"]);
  expect(lines.at(-1)).toBe("\\ 8001 more lines");
});

test.for([
  "password = hunter2",
  'const token = await login("hunter2");',
  '  "apiKey": "hunter2",',
  "export MQTT_PASS=hunter2",
  "SECRET_KEY=hunter2",
  '\tpsk="hunter2"\r',
  "PrivateKey = hunter2",
  "remote_password hunter2",
  "run --token hunter2",
  "<password>hunter2</password>",
  "url: postgres://me:hunter2@db/x",
  "https://a/b?X-Amz-Signature=hunter2",
  "Authorization: Bearer hunter2",
  "-----BEGIN EC PRIVATE KEY-----\nhunter2\n-----END EC PRIVATE KEY-----",
  "password: |\n  hunter2\n  hunter2",
  "the stored hunter2-value",
])("a diff hides the secret in %j", (text) => {
  const lines = new Redaction(["first line\nhunter2-value"]).lines([...text.split("\n"), "kept"]);
  expect(lines.join("\n")).not.toContain("hunter2");
  expect(lines.at(-1)).toBe("kept");
});

test.for([
  "password: secret:db",
  "password = {{ secrets.db }}",
  "password_file /etc/passwords",
  "max_tokens: 5",
  "bypass = true",
  "const token = await login(user);",
  "if (token === null) return;",
  "password = read_password()",
])("a diff shows %j", (line) => {
  expect(new Redaction([]).lines([line])).toEqual([line]);
});

test("the value after a secret's flag is hidden", async () => {
  const run = (...Parameters) => ({
    Engine: { Type: "docker", Params: { Image: "a", Parameters } },
  });
  const lines = await shown(run("--password", "hunter1"), run("--password", "hunter2", "-v"));
  expect(lines.map((line) => line.replace(/ .*: /, ""))).toEqual(['-"***"', '+"***"', '+"-v"']);
});

test("a change that no line of text shows still makes a diff", async () => {
  expect(await shown(withUrl("data:,a"), withFile("a"))).toEqual([
    expect.stringMatching(/^~ .*URL$/),
    "\\ The same content, written in another form",
  ]);
  expect(await shown(withFile("a"), withFile("\ufeffa"))).toEqual([
    expect.stringMatching(/^- .*1 B, sha256:/),
    expect.stringMatching(/^\+ .*4 B, sha256:/),
  ]);
  expect(await shown(withFile("a\n"), withFile("a\r\n"))).toContain("+a\r");
  const broken = (data) => withUrl(`data:application/gzip,${data}`);
  expect(await shown(broken("a"), broken("b"))).toHaveLength(2);
});

test("a file that becomes a download is shown as removed", async () => {
  const lines = await shown(
    withFile("a\n"),
    withInput("urlDownload", { URL: "https://a.example" }),
  );
  expect(lines.slice(1)).toEqual(["@@ -1,1 +0,0 @@", "-a", expect.stringContaining("a.example")]);
});
