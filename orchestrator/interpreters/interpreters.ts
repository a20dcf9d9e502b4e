import { DunlinError } from "../../core/base/errors.ts";
import { INTERPRETERS } from "../../core/model/interpreter.ts";
import { allTasksOf, type JobSpec } from "../../core/model/job-spec.ts";
import { COMPONENT_MEDIA_TYPE } from "../../core/model/task/component.ts";
import type { PythonParams } from "../../core/model/task/engines/python.ts";
import type { Store } from "../../core/platform/store.ts";
import type { BlobStore } from "../blobs/blob-store.ts";
import { releaseBlobs } from "../blobs/references.ts";
import { audit } from "../state/audit.ts";
import { keys } from "../state/layout.ts";
import { blobUseChanges } from "../state/plan-changes.ts";
import type { Writer } from "../state/writer.ts";

export interface StoredInterpreter {
  name: string;
  sha256: string;
  size: number;
  wasmFeatures: string[];
  addedBy: string;
  addedAtMs: number;
}

/**
 * The fleet's interpreters, one for each engine that needs one. A job names the blob that was current
 * at its submission, so replacing or removing an interpreter changes no job that exists.
 */
export class Interpreters {
  readonly #writer: Writer;
  readonly #store: Store;
  readonly #blobs: BlobStore;

  constructor(writer: Writer, store: Store, blobs: BlobStore) {
    this.#writer = writer;
    this.#store = store;
    this.#blobs = blobs;
  }

  async list(): Promise<StoredInterpreter[]> {
    const stored = await this.#store.list<StoredInterpreter>({ prefix: keys.interpreter() });
    return stored.map(({ value }) => value);
  }

  /** Replaces any interpreter of that name. */
  set(
    { name, bytes, wasmFeatures }: { name: string; bytes: Uint8Array; wasmFeatures: string[] },
    by: string,
  ): Promise<StoredInterpreter> {
    return this.#blobs.holding(async (held) => {
      const sha256 = await held.put(bytes);
      return this.#writer.write(async (transaction) => {
        const interpreter: StoredInterpreter = {
          name,
          sha256,
          size: bytes.length,
          wasmFeatures,
          addedBy: by,
          addedAtMs: transaction.now().wallMs,
        };
        await releaseBlobs(transaction, keys.interpreterBlob(name));
        transaction.putAll(blobUseChanges(keys.interpreterBlob(name), sha256, { isUsed: true }));
        transaction.put(keys.interpreter(name), interpreter);
        await audit(transaction, by, `Added the ${name} interpreter ${sha256}`);
        return interpreter;
      });
    });
  }

  /** A later sweep deletes the blob, once no job names it. */
  remove(name: string, by: string): Promise<void> {
    return this.#writer.write(async (transaction) => {
      if (!(await transaction.get(keys.interpreter(name))))
        throw new DunlinError("NotFound", noneOf(name), "See `dunlin interpreter list`.");
      transaction.put(keys.interpreter(name), undefined);
      await releaseBlobs(transaction, keys.interpreterBlob(name));
      await audit(transaction, by, `Removed the ${name} interpreter`);
    });
  }

  /** Gives each task that needs an interpreter the current one, in place. Every namespace may use it. */
  async attachTo(spec: JobSpec, held: Pick<BlobStore, "size">): Promise<void> {
    for (const { Engine } of allTasksOf(spec).filter(({ Engine }) =>
      INTERPRETERS.includes(Engine.Type),
    )) {
      const stored = await this.#store.get<StoredInterpreter>(keys.interpreter(Engine.Type));
      const Size = stored && (await held.size(stored.sha256));
      if (!stored || Size === undefined) {
        throw new DunlinError(
          "InterpreterMissing",
          noneOf(Engine.Type),
          `An admin sets it up once, with \`dunlin interpreter add ${Engine.Type}\`.`,
        );
      }
      const { sha256: Blob, wasmFeatures: WasmFeatures } = stored;
      const needs = WasmFeatures.length > 0 && { WasmFeatures };
      const Params = { Blob, Size, MediaType: COMPONENT_MEDIA_TYPE, ...needs };
      (Engine.Params as PythonParams).Interpreter = { Source: { Type: "inline", Params } };
    }
  }
}

function noneOf(name: string): string {
  return `The fleet has no ${name} interpreter`;
}
