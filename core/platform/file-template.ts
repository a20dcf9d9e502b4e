import { runInNewContext } from "node:vm";
import Mustache, { type TemplateSpans } from "mustache";
import { formatDuration } from "../base/duration.ts";
import { codeOf, messageOf } from "../base/errors.ts";
import { RunError } from "../base/failure.ts";
import { quote, shortened, suggest } from "../base/messages.ts";
import { placeAt } from "../base/problems.ts";
import { formatBytes, KiB, MiB } from "../base/units.ts";

/** A template is parsed in the main thread, and Mustache makes an array for each of its characters. */
const TEMPLATE_BYTES_MAX = 256 * KiB;
const VALUES_BYTES_MAX = 8 * MiB;
const DEPTH_MAX = 100;
/** Mustache needs quadratic time for some texts, such as a tag with a long run of spaces in it. */
const PARSE_MS_MAX = 5000;

const NODE_NAME = "node.name";
const LABELS = "labels.";
const ENV = "env.";

type Variables = Readonly<Record<string, string>>;

/** Gives each byte a character of its own, so that a file in any encoding keeps its bytes. */
const asBytes = (text: string): string => Buffer.from(text).toString("latin1");
const asText = (bytes: string): string => Buffer.from(bytes, "latin1").toString();

/** A template of the files engine. The orchestrator checks it, and each node renders it. */
export class FileTemplate {
  readonly #path: string;
  readonly #text: string;
  readonly #tokens: TemplateSpans;
  readonly #env: [string, string][];

  /** Refuses a template before it is read into memory. */
  static checkSize(bytes: number, path: string): void {
    if (bytes <= TEMPLATE_BYTES_MAX) return;
    throw new RunError(
      "InvalidInput",
      `The template for ${path} is larger than ${formatBytes(TEMPLATE_BYTES_MAX)}`,
      "Remove Template, or move the part that has tags into a file of its own.",
    );
  }

  /** @throws a `RunError` that names the file at `path`, for a fault that does not depend on the node. */
  constructor(content: Uint8Array, path: string, env: Variables) {
    this.#path = path;
    this.#text = Buffer.from(content).toString("latin1");
    this.#env = under(ENV, env);
    this.#tokens = this.#parse();
    this.#check(this.#tokens, 0);
  }

  /** @throws a `RunError` if the node lacks a label that is inserted. */
  render(nodeName: string, labels: Variables): Buffer {
    const values = new Map([[NODE_NAME, nodeName], ...under(LABELS, labels), ...this.#env]);
    let insertedBytes = 0;
    const writer = new TextWriter((name) => {
      const value = values.get(name);
      if (value === undefined) throw this.#missingLabel(name.slice(LABELS.length));
      insertedBytes += Buffer.byteLength(value);
      if (insertedBytes <= VALUES_BYTES_MAX) return asBytes(value);
      const problem = `inserts more than ${formatBytes(VALUES_BYTES_MAX)}`;
      throw this.#refusal(problem, "Insert fewer values, or shorter ones.");
    });
    const text = writer.renderTokens(this.#tokens as string[][], new TextContext(values));
    return Buffer.from(text, "latin1");
  }

  #parse(): TemplateSpans {
    if (this.#text.includes("\0"))
      throw this.#refusal("is binary or UTF-16", "Save it as UTF-8, or remove Template.");
    // Mustache's default writer would keep every template in its cache.
    const parse = (): TemplateSpans => new Mustache.Writer().parse(this.#text);
    try {
      return runInNewContext("parse()", { parse }, { timeout: PARSE_MS_MAX });
    } catch (error) {
      if (codeOf(error) === "ERR_SCRIPT_EXECUTION_TIMEOUT")
        throw this.#refusal(
          `takes more than ${formatDuration(PARSE_MS_MAX)} to parse`,
          "Look for a tag that is not closed, or make the template shorter.",
        );
      const [, cause = "", offset] = /^(.*?)(?: at (\d+))?$/s.exec(asText(messageOf(error))) ?? [];
      const place = offset === undefined ? "" : ` ${this.#lineAt(Number(offset))}`;
      throw this.#refusal(`is not valid: ${shortened(cause, 200)}${place}`);
    }
  }

  #check(tokens: TemplateSpans, depth: number): void {
    if (depth > DEPTH_MAX) throw this.#refusal(`nests more than ${DEPTH_MAX} sections`);
    for (const [type, bytes, offset, , children] of tokens) {
      if (type === ">") throw this.#refusal(`can't include another, ${this.#lineAt(offset)}`);
      const isSection = type === "#" || type === "^";
      if (!isSection && type !== "name" && type !== "&") continue;
      const name = asText(bytes);
      const hasValue =
        name === NODE_NAME || name.startsWith(LABELS) || this.#env.some(([key]) => key === name);
      // A section may ask whether the task has a variable.
      if (!hasValue && !(isSection && name.startsWith(ENV))) throw this.#unknown(name, offset);
      if (type === "^" || (type === "#" && hasValue))
        this.#check(children as TemplateSpans, depth + 1);
    }
  }

  #lineAt(offset: number): string {
    return `on line ${placeAt(this.#text, offset).line}`;
  }

  #unknown(name: string, offset: number): RunError {
    const label = name.startsWith(ENV) ? [] : [LABELS + name.replace(/^\w*\./, "")];
    const known = [NODE_NAME, ...label, ...this.#env.map(([key]) => key)];
    return this.#refusal(
      `names ${quote(name)} ${this.#lineAt(offset)}, which has no value`,
      `${suggest(name, known)} A secret goes in the task's Env, and is then env.NAME. ${OWN_BRACES_HINT}`,
    );
  }

  /** The failure is one that a daemon retries, since an admin may add the label. */
  #missingLabel(label: string): RunError {
    return new RunError(
      "InputMissing",
      `The template for ${this.#path} needs the label ${quote(label)}, which this node does not have`,
      "Add it with `dunlin node label`, or leave such nodes out with Constraints.",
    );
  }

  #refusal(
    problem: string,
    hint = `Write a value like {{ labels.site }}. ${OWN_BRACES_HINT}`,
  ): RunError {
    return new RunError("InvalidInput", `The template for ${this.#path} ${problem}`, hint);
  }
}

const OWN_BRACES_HINT =
  "If the file has braces of its own, start it with {{=<% %>=}} and write <% labels.site %>.";

/** Values go by their whole names, such as `labels.site`, since a label's key may have dots too. */
function under(prefix: string, values: Variables): [string, string][] {
  return Object.entries(values).map(([key, value]) => [prefix + key, value]);
}

/** Has only text, so a template can reach no object and call no function. */
class TextContext extends Mustache.Context {
  readonly #values: ReadonlyMap<string, string>;

  constructor(values: ReadonlyMap<string, string>) {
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
class TextWriter extends Mustache.Writer {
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
}
