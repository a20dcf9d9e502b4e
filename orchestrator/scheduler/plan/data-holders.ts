import { createHash } from "node:crypto";
import type { JobSpec } from "../../../core/model/job-spec.ts";
import { imageOf } from "../../../core/model/task/engines/engines.ts";
import { isInline, sourcesOf } from "../../../core/model/task/task.ts";

const INPUTS_MAX = 10_000;
const HOLDERS_PER_INPUT_MAX = 4;

/**
 * The nodes that last won a bid for each set of inputs. A large fleet asks only a sample of its nodes
 * first, which would miss the one that has the data. This is only a hint, so it is not stored.
 */
export class DataHolders {
  readonly #byInputs = new Map<string, string[]>();

  /** The latest first. */
  of(spec: JobSpec, partition: number): readonly string[] {
    return this.#byInputs.get(keyOf(spec, partition)) ?? [];
  }

  add(spec: JobSpec, partition: number, nodeId: string): void {
    const key = keyOf(spec, partition);
    const others = this.#byInputs.get(key)?.filter((each) => each !== nodeId) ?? [];
    // A map keeps its keys in the order of insertion, so the first is the one least recently used.
    this.#byInputs.delete(key);
    this.#byInputs.set(key, [nodeId, ...others].slice(0, HOLDERS_PER_INPUT_MAX));
    const [oldest = ""] = this.#byInputs.keys();
    if (this.#byInputs.size > INPUTS_MAX) this.#byInputs.delete(oldest);
  }
}

const digests = new WeakMap<JobSpec, string>();

/** Jobs that run different code on the same data have the same key. */
function keyOf(spec: JobSpec, partition: number): string {
  let digest = digests.get(spec);
  if (digest === undefined) {
    const sources = spec.Tasks.flatMap(sourcesOf);
    const data = sources.filter((source) => !isInline(source));
    const images = spec.Tasks.map(({ Engine }) => imageOf(Engine));
    const inputs = JSON.stringify(data.length > 0 ? data : [sources, images]);
    digest = createHash("sha256").update(inputs).digest("base64");
    digests.set(spec, digest);
  }
  return `${digest} ${partition}/${spec.Count}`;
}
