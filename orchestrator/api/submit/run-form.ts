import * as z from "zod";
import { invalid } from "../../../core/base/errors.ts";
import { quote, suggest } from "../../../core/base/messages.ts";
import type { QuickRun } from "../../../core/jobfile/quick-job.ts";
import { flag, validate } from "../../../core/jobfile/schema/fields.ts";
import { outlined } from "../../../core/jobfile/schema/json-schema.ts";
import { OCI_PREFIX } from "../../../core/model/task/oci.ts";
import { READY_MADE_PREFIX } from "../../../core/model/uploads.ts";
import type { Part } from "../framework/form.ts";
import type { Uploads } from "./inline-content.ts";

const word = z.string().optional();
const words = z.array(z.string()).optional();
const file = outlined(z.unknown().nonoptional(), () => ({
  contentMediaType: "application/octet-stream",
}));

/** The form's fields. Their values are validated later, as fields of the resulting job. */
export const runFormSchema = z.object({
  module: file.describe("A script, a Wasm module, or a name such as builtin:grep or oci://…"),
  input: z.array(file).optional().describe("Each is mounted at /inputs/<its name>"),
  stdin: file.optional().describe("The task's standard input, as a file or as text"),
  node: words.describe("It runs on each of these nodes"),
  all: word.describe("With true, it runs on every matching node"),
  arg: words,
  selector: words,
  env: words.describe("Each is KEY=VALUE"),
  entrypoint: word,
  program_name: word,
  cpu: word,
  memory: word,
  timeout: word,
});
const RUN_FIELDS = Object.keys(runFormSchema.shape);
export const USAGE =
  "Send a form: curl -F module=@x.js -F arg=hello -F input=@data.csv …/api/v1/run";

export function readRunForm(parts: Part[]): { run: QuickRun; uploads: Uploads } {
  const stray = parts.find(({ field }) => !RUN_FIELDS.includes(field));
  if (stray)
    throw invalid(
      `The form has an unknown field, ${quote(stray.field)}`,
      suggest(stray.field, RUN_FIELDS),
    );
  const named = (name: string): Part[] => parts.filter(({ field }) => field === name);
  const texts = (name: string): string[] =>
    named(name).map(({ bytes }) => Buffer.from(bytes).toString());

  const [module, ...more] = named("module");
  if (!module || more.length > 0) throw invalid("The form needs exactly one module", USAGE);
  const files = [module, ...named("input")];
  const typed = module.fileName === undefined ? Buffer.from(module.bytes).toString() : "";
  const isName = [READY_MADE_PREFIX, OCI_PREFIX].some((prefix) => typed.startsWith(prefix));
  const notFile = files.slice(isName ? 1 : 0).find(({ fileName }) => fileName === undefined);
  if (notFile)
    throw invalid(
      `${notFile.field}: is text, not a file`,
      `Write -F ${notFile.field}=@FILE, with the @.`,
    );

  const [stdin, ...moreStdin] = named("stdin");
  if (moreStdin.length > 0)
    throw invalid("The form has more than one stdin", "Join them, or send the others as input.");
  // The form's parser has replaced each byte of a text field that was not UTF-8.
  if (stdin && stdin.fileName === undefined && Buffer.from(stdin.bytes).includes("\uFFFD"))
    throw invalid(
      "stdin: is sent as text, and has characters that are damaged or not UTF-8",
      "Send it as a file, with -F stdin=@FILE or -F stdin=@-.",
    );
  const uploads = new Map(files.map(({ bytes }, index) => [String(index), bytes]));
  if (stdin?.bytes.length) uploads.set("stdin", stdin.bytes);

  return {
    uploads,
    run: {
      module: isName ? typed : "0",
      fileName: module.fileName?.replace(/^.*[\\/]/, ""),
      inputs: files.slice(1).map(({ fileName }, index) => ({
        Source: { Type: "inline", Params: { File: String(index + 1) } },
        Target: `/inputs/${fileName}`,
      })),
      stdin: uploads.has("stdin") ? "stdin" : undefined,
      nodes: texts("node"),
      all: validate(flag.optional(), texts("all").at(-1), "all"),
      args: texts("arg"),
      env: texts("env"),
      selectors: texts("selector"),
      entrypoint: texts("entrypoint").at(-1),
      programName: texts("program_name").at(-1),
      cpu: texts("cpu").at(-1),
      memory: texts("memory").at(-1),
      timeout: texts("timeout").at(-1),
    },
  };
}
