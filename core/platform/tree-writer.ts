import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { codeOf, invalid } from "../model/errors.ts";
import { ENTRY_COST_BYTES } from "../model/resources.ts";
import { quote } from "../model/wording.ts";

const PATH_LENGTH_MAX = 4096;

const CLASHES: Record<string, string> = {
  EEXIST: "is there twice, or as both a file and a directory",
  EISDIR: "is there as both a file and a directory",
  ENOTDIR: "lies below a name that is a file",
  ENAMETOOLONG: "is too long for a file",
};

/**
 * Places files under names that come from outside: an archive's entries, objects' keys, a DAG's
 * links. It makes no links, so in a directory that starts empty no name can lead out of it.
 */
export class TreeWriter {
  readonly #root: string;
  readonly #charge: ((bytes: number) => void) | undefined;
  readonly #made = new Map<string, Promise<void>>();

  /** `charge` is told what each directory will cost on disk, before it is made. It may throw. */
  constructor(root: string, charge?: (bytes: number) => void) {
    this.#root = root;
    this.#charge = charge;
  }

  async addDirectory(name: string): Promise<void> {
    await explaining(name, this.#make(partsOf(name)));
  }

  /** Has `write` make the file, once its directory is there. */
  async addFile(name: string, write: (path: string) => Promise<void>): Promise<void> {
    const parts = partsOf(name);
    const writing = this.#make(parts.slice(0, -1)).then(() => write(join(this.#root, ...parts)));
    await explaining(name, writing);
  }

  async #make(parts: string[]): Promise<void> {
    if (parts.length === 0) return;
    const path = join(this.#root, ...parts);
    const making =
      this.#made.get(path) ??
      this.#make(parts.slice(0, -1)).then(async () => {
        this.#charge?.(ENTRY_COST_BYTES);
        // Where case is ignored, another spelling may have made it.
        await mkdir(path, { recursive: true });
      });
    this.#made.set(path, making);
    await making;
  }
}

function partsOf(name: string): string[] {
  const parts = name.split(process.platform === "win32" ? /[\\/]/ : "/");
  if (name.length > PATH_LENGTH_MAX || name.includes("\0"))
    throw invalid(`The name ${quote(name)} is too long, or has a NUL in it`, "Rename it.");
  if (parts.includes("..")) {
    throw invalid(
      `The name ${quote(name)} points outside its directory`,
      "Rename it, or leave it out. Pack an archive from inside its directory, with relative names.",
    );
  }
  return parts.filter((part) => part !== "" && part !== ".");
}

async function explaining(name: string, work: Promise<void>): Promise<void> {
  try {
    await work;
  } catch (error) {
    const clash = CLASHES[codeOf(error) ?? ""];
    throw clash
      ? invalid(`The name ${quote(name)} ${clash}`, "Rename it, or leave it out.")
      : error;
  }
}
