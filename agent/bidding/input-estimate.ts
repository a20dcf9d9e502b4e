import type { Refusal } from "../../core/model/execution.ts";
import { isPerNode } from "../../core/model/job-spec.ts";
import { isModuleOf } from "../../core/model/task/engines/engines.ts";
import { credentialsOf } from "../../core/model/task/secret-references.ts";
import { isLocal, isRemote, sourcesOf } from "../../core/model/task/task.ts";
import { type Clock, withDeadline } from "../../core/platform/clock.ts";
import { type Assignment, partitionIn, tasksOf } from "../../core/protocol/messages.ts";
import { AddressRefused } from "../egress/address-policy.ts";
import type { Engines } from "../engines/engine.ts";
import type { BlobClient } from "../link/blob-client.ts";
import { type Cost, costOf, type Sources, type Unavailable } from "../sources/source.ts";

/** This plus the probes' timeout stays within the time that a node has to bid. */
const ESTIMATE_MS_MAX = 8000;

/** The cost of fetching all of an execution's inputs and modules. */
export interface InputEstimate extends Cost {
  /** True if nothing would be fetched except an image or data that came with the job. */
  isLocal: boolean;
  refusal?: Refusal;
}

export interface EstimateOptions {
  engines: Engines;
  sources: Sources;
  blobs: BlobClient;
  clock: Clock;
  signal: AbortSignal;
  /** The execution still has everything that it fetched before, so no server is asked. */
  hasFetched?: boolean;
}

export function estimateInputs(
  assignment: Assignment,
  { engines, sources, blobs, clock, signal, hasFetched }: EstimateOptions,
): Promise<InputEstimate> {
  const tasks = tasksOf(assignment);
  const partition = partitionIn(assignment);
  return withDeadline(clock, { afterMs: ESTIMATE_MS_MAX, signal }, async (signal) => {
    const specs = tasks.flatMap(sourcesOf).filter((spec) => !hasFetched || isLocal(spec));
    const inputs = specs.map((spec) => ({
      isRemoteInput: isRemote(spec),
      // Only the winning node gets the credentials, so a bid can't know the cost.
      ask: async () =>
        credentialsOf(spec)
          ? costOf(undefined)
          : sources[spec.Type]?.estimateCost(spec.Params, {
              execution: assignment.execution,
              partition,
              blobs,
              isModule: tasks.some(({ Engine }) => isModuleOf(Engine, spec)),
              signal,
            }),
    }));
    // Local inputs come first, so that a node that lacks a path asks no server.
    inputs.sort((a, b) => Number(a.isRemoteInput) - Number(b.isRemoteInput));
    const images = tasks.map((task) => ({
      isRemoteInput: false,
      ask: () => engines[task.Engine.Type]?.estimateCost?.(task, signal),
    }));

    const total: InputEstimate = { fetchBytes: 0, diskBytes: 0, isLocal: true };
    for (const { isRemoteInput, ask } of [...inputs, ...images]) {
      const given = (await ask()?.catch(unknownCost)) ?? costOf(0);
      // No other node can run this execution, so it should fail rather than be skipped.
      const cost = "cause" in given && isPerNode(assignment.spec) ? costOf(undefined) : given;
      if ("refusal" in cost)
        return { ...total, refusal: { reason: cost.refusal, temporary: false, cause: cost.cause } };
      const sum = (total.fetchBytes ?? Number.NaN) + (cost.fetchBytes ?? Number.NaN);
      // Sizes come from servers, so they may be invalid.
      total.fetchBytes = Number.isSafeInteger(sum) && sum >= 0 ? sum : undefined;
      total.diskBytes += cost.diskBytes;
      total.isLocal &&= !isRemoteInput || cost.fetchBytes === 0;
    }
    return total;
  });
}

/** The node still bids, but ranks last. If it wins, staging reports the error. */
function unknownCost(error: unknown): Cost | Unavailable {
  return error instanceof AddressRefused ? { refusal: error.reason } : costOf(undefined);
}
