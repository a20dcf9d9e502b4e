import { mkdir, readdir } from "node:fs/promises";
import { join } from "node:path";
import { DunlinError, messageOf } from "../../core/model/errors.ts";
import { hasEnded, isPerNode, shortId, statusLine } from "../../core/model/job.ts";
import { plural } from "../../core/model/wording.ts";
import { unpackArchive } from "../../core/platform/archive.ts";
import type { JobView } from "../../orchestrator/api/views.ts";
import { clientFor } from "../api-client.ts";
import type { ClientFlags } from "../options.ts";
import { print, remark, sentence } from "../terminal/print.ts";

/** Unpacks a job's result into a directory, or each node's or partition's into one below it. */
export async function getResults(
  id: string,
  flags: ClientFlags & { outputDir?: string },
): Promise<void> {
  const client = clientFor(flags);
  const { Job } = await client.job(id);
  const results = await client.results(Job.ID);
  if (results.length === 0) throw noResults(Job);

  const directory = flags.outputDir ?? `job-${shortId(Job.ID)}`;
  try {
    await mkdir(directory, { recursive: true });
    if ((await readdir(directory)).length > 0) {
      throw new DunlinError(
        "ResourceInUse",
        `${directory} is not empty`,
        "Choose another with --output-dir.",
      );
    }
    for (const { Params, PartitionIndex, NodeID } of results) {
      const own = isPerNode(Job) ? NodeID : Job.Count > 1 ? `${PartitionIndex}-${NodeID}` : "";
      await unpackArchive(await client.download(Params.URL ?? ""), join(directory, own));
    }
  } catch (error) {
    if (error instanceof DunlinError) throw error;
    throw new DunlinError(
      "BadRequest",
      `Can't save to ${directory}: ${messageOf(error)}`,
      "Try another --output-dir.",
    );
  }
  print(`Saved ${plural(results.length, "result")} in ${directory}`);
  if (results.length < Job.Count)
    remark(`Only ${results.length} of its ${Job.Count} partitions have a result.`);
}

function noResults({ ID, State, Tasks }: JobView): DunlinError {
  const hint = !hasEnded(State.StateType)
    ? `It is ${State.StateType.toLowerCase()}. Wait for it with \`dunlin job logs -f ${shortId(ID)}\`.`
    : State.StateType === "Completed"
      ? `Its publisher is ${Tasks[0].Publisher.Type}. Its output is in \`dunlin job logs\`.`
      : sentence(statusLine(State.StateType, State.Message));
  return new DunlinError("NotFound", `${shortId(ID)} has no results`, hint);
}
