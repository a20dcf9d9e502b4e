import Mustache from "mustache";
import { messageOf } from "../../../core/base/errors.ts";
import { RunError } from "../../../core/base/failure.ts";
import { quote, suggest } from "../../../core/base/messages.ts";
import { formatBytes, MiB } from "../../../core/base/units.ts";

/** A template is rendered in the agent's own thread and memory. */
export const TEMPLATE_BYTES_MAX = MiB;
const VALUES_BYTES_MAX = 8 * MiB;

/** The values by their whole names, such as `labels.site`. A label's key may have dots too. */
export type Values = ReadonlyMap<string, string>;

/** Gives each byte a character of its own, so that a file in any encoding keeps its bytes. */
const asBytes = (text: string): string => Buffer.from(text).toString("latin1");
const asText = (bytes: string): string => Buffer.from(bytes, "latin1").toString();

/** Has only text, so a template can reach no object and call no function. */
class TextContext extends Mustache.Context {
  readonly #values: Values;

  constructor(values: Values) {
    super({});
    this.#values = values;
  }

  override push(): this {
    return this;
  }

  /** Only sections call this. */
  override lookup(name: string): boolean {
    return !["", "false"].includes(this.#values.get(asText(name)) ?? "");
  }
}

/** Inserts values as they are, where Mustache would escape them for HTML or leave missing ones out. */
class StrictWriter extends Mustache.Writer {
  readonly #insert: (name: string) => string;

  constructor(insert: (name: string) => string) {
    super();
    this.#insert = insert;
  }

  override escapedValue([, name = ""]: string[]): string {
    return this.#insert(asText(name));
  }

  override unescapedValue(token: string[]): string {
    return this.escapedValue(token);
  }

  override renderPartial(): never {
    throw new Error("a template can't include another");
  }
}

/** @throws a `RunError` that names the file, if the template is invalid or a value is missing. */
export function render(template: Buffer, values: Values, path: string): Buffer {
  let insertedBytes = 0;
  const writer = new StrictWriter((name) => {
    const value = values.get(name);
    if (value === undefined) throw missingValue(name, values, path);
    insertedBytes += Buffer.byteLength(value);
    if (insertedBytes <= VALUES_BYTES_MAX) return asBytes(value);
    throw new Error(`its values come to more than ${formatBytes(VALUES_BYTES_MAX)}`);
  });
  try {
    if (template.includes(0)) throw new Error("it is binary or UTF-16, and must be UTF-8");
    const text = writer.render(template.toString("latin1"), new TextContext(values));
    return Buffer.from(text, "latin1");
  } catch (error) {
    if (error instanceof RunError) throw error;
    const withLine = asText(messageOf(error)).replace(/ at (\d+)$/, (_, offset) => {
      return ` on line ${template.toString("latin1", 0, Number(offset)).split("\n").length}`;
    });
    throw new RunError(
      "InvalidInput",
      `The template for ${path} is not valid: ${withLine}`,
      "Write a value like {{ labels.site }}. If the file has braces of its own, start it with {{=<% %>=}} and write <% labels.site %>.",
    );
  }
}

/** The failure is one that a daemon retries, since an admin may add the label. */
function missingValue(name: string, values: Values, path: string): RunError {
  const [, label] = /^labels\.(.*)/s.exec(name) ?? [];
  if (label !== undefined)
    return new RunError(
      "InputMissing",
      `The template for ${path} needs the label ${quote(label)}, which this node does not have`,
      `Add it with \`dunlin node label\`, or leave such nodes out with Constraints.`,
    );
  return new RunError(
    "InvalidInput",
    `The template for ${path} names ${quote(name)}, which has no value`,
    `${suggest(name, [...values.keys()])} A secret goes in the task's Env, and is then env.NAME.`,
  );
}
