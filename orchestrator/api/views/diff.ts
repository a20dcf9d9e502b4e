import { buffer } from "node:stream/consumers";
import type { DiffItem } from "../../../core/api/replies/index.ts";
import type { JobSpec } from "../../../core/model/job-spec.ts";
import type { RouteContext, Services } from "../framework/context.ts";

/** How two specs differ, as far as the caller may see. `unsaved` has the blobs of a dry run. */
export async function diffView(
  { blobs, blobOwners, secrets }: Services,
  c: RouteContext,
  { before, after }: { before: JobSpec | undefined; after: JobSpec },
  unsaved: ReadonlyMap<string, Uint8Array> = new Map(),
): Promise<DiffItem[]> {
  const readBlob = async (digest: string): Promise<Uint8Array | undefined> => {
    // A caller who may submit could read any of the namespace's blobs with a job. A reader could not.
    if (c.var.caller.role === "read") return undefined;
    if (unsaved.has(digest)) return unsaved.get(digest);
    // A dry run may name a digest that its caller has not uploaded.
    if (!(await blobOwners.include(digest, c.var.caller.namespaces))) return undefined;
    return blobs.holding(async (held) =>
      (await held.size(digest)) === undefined ? undefined : buffer(blobs.read(digest)),
    );
  };
  const { jobDiff } = await import("../../diff/job-diff.ts");
  return jobDiff(before, after, { readBlob, secrets: () => secrets.valuesIn(after.Namespace) });
}
