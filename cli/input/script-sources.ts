import { readdir, readFile } from "node:fs/promises";
import { dirname, join, relative, sep } from "node:path";
import { decodeText } from "../../core/base/text.ts";
import { sha256 } from "../../core/platform/ids.ts";

const TSCONFIG_NAME = /^[jt]sconfig.*\.json$/;
/** The compiler reads only these fields of a `package.json`. The commit that upgrades Dunlin changes others. */
const MANIFEST_FIELDS = ["type", "sideEffects", "browser", "main", "module", "exports", "imports"];

/** The files that one script is made from. Their digest is the same in every version of Dunlin. */
export class ScriptSources {
  readonly #directory: string;
  readonly #digests = new Map<string, string>();
  readonly #searched = new Set<string>();

  /** `path` must have no links, as the paths of imports have none. */
  constructor(path: string, script: Uint8Array) {
    this.#directory = dirname(path);
    this.#digests.set("", sha256(script));
  }

  /** Call this before the compiler reads the file, so that an edit in between counts as a change later. */
  async add(path: string): Promise<void> {
    // The compiler reports a file that it needs and can't read.
    const bytes = await readFile(path).catch(() => undefined);
    if (bytes) this.#digests.set(this.#nameOf(path), sha256(bytes));
  }

  /** Adds the compiler's settings in a file's directory and above it, up to the root of the checkout. */
  async addSettingsOf(path: string): Promise<void> {
    const directory = dirname(path);
    if (this.#searched.has(directory)) return;
    this.#searched.add(directory);
    const names = await readdir(directory).catch((): string[] => []);
    for (const name of names) if (TSCONFIG_NAME.test(name)) await this.add(join(directory, name));
    if (names.includes("package.json")) await this.#addManifest(join(directory, "package.json"));
    if (!names.includes(".git")) await this.addSettingsOf(directory);
  }

  async #addManifest(path: string): Promise<void> {
    let fields: unknown[];
    try {
      const manifest = JSON.parse(decodeText(await readFile(path))) as Record<string, unknown>;
      fields = MANIFEST_FIELDS.map((field) => manifest[field]);
    } catch {
      return this.add(path);
    }
    // A script may also import the file, which `add` then notes under its plain name.
    this.#digests.set(`${this.#nameOf(path)}/fields`, sha256(JSON.stringify(fields)));
  }

  #nameOf(path: string): string {
    return relative(this.#directory, path).replaceAll(sep, "/");
  }

  get digest(): string {
    return sha256(JSON.stringify([...this.#digests].sort(([a], [b]) => (a < b ? -1 : 1))));
  }
}
