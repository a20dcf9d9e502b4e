import { posix } from "node:path";
import type { Needs } from "../../../core/model/fit.ts";
import type { JobSpec } from "../../../core/model/job-spec.ts";
import type { NodeInfo } from "../../../core/model/node.ts";
import { poolOf } from "../../../core/model/queue.ts";
import type { Constraint } from "../../../core/model/selectors.ts";
import { isLocal, sourcesOf } from "../../../core/model/task/task.ts";

/** A node meets a condition only if it has one of these terms. */
export type Condition = string[];

/** The nodes that may meet some conditions, as several lists. A node may be in more than one. */
export type NodeLists = readonly (readonly string[])[];

/** Finds nodes by label, capability and allowed path. A search must still check each node that it gets. */
export class NodeIndex {
  readonly #nodeIdsByTerm = new Map<string, string[]>();

  update(nodeId: string, before: NodeInfo | undefined, after: NodeInfo | undefined): void {
    if (before === after) return;
    const [old, current] = [new Set(before && termsOf(before)), new Set(after && termsOf(after))];
    for (const term of old) if (!current.delete(term)) this.#remove(term, nodeId);
    for (const term of current) {
      const nodeIds = this.#nodeIdsByTerm.get(term);
      if (nodeIds) nodeIds.push(nodeId);
      else this.#nodeIdsByTerm.set(term, [nodeId]);
    }
  }

  /** The nodes of the condition that the fewest nodes meet, or nothing if there is no condition. */
  narrowest(conditions: Condition[]): NodeLists | undefined {
    let best: NodeLists | undefined;
    for (const terms of conditions) {
      const lists = terms.map((term) => this.#nodeIdsByTerm.get(term) ?? []);
      if (!best || sizeOf(lists) < sizeOf(best)) best = lists;
    }
    return best;
  }

  #remove(term: string, nodeId: string): void {
    const nodeIds = this.#nodeIdsByTerm.get(term) ?? [];
    nodeIds.splice(nodeIds.indexOf(nodeId), 1);
    if (nodeIds.length === 0) this.#nodeIdsByTerm.delete(term);
  }
}

export function sizeOf(lists: NodeLists): number {
  return lists.reduce((sum, { length }) => sum + length, 0);
}

function termsOf(info: NodeInfo): string[] {
  const { labels, capacity, network, allowedPaths } = info;
  return [
    `pool ${poolOf(info)}`,
    `network ${network}`,
    ...Object.entries(labels).flatMap(([key, value]) => [`label ${key}`, `label ${key}=${value}`]),
    ...info.engines.map((type) => `engine ${type}`),
    ...info.sources.map((type) => `source ${type}`),
    ...info.publishers.map((type) => `publisher ${type}`),
    ...Object.keys(capacity.Custom ?? {}).map((name) => `resource ${name}`),
    ...(capacity.GPU > 0 ? ["resource GPU"] : []),
    ...(allowedPaths.length > 0 ? ["paths"] : []),
    ...allowedPaths.map(pathTermOf),
  ];
}

function pathTermOf(grant: string): string {
  return `path ${grant.endsWith(":rw") ? grant.slice(0, -3) : grant}`;
}

/** The conditions that every node which fits these needs meets. */
export function conditionsOf(needs: Needs): Condition[] {
  const { pool, network, hostPaths, resources } = needs;
  const terms = [
    ...(pool === undefined ? [] : [`pool ${pool}`]),
    ...needs.engines.map((type) => `engine ${type}`),
    ...needs.sources.map((type) => `source ${type}`),
    ...needs.publishers.map((type) => `publisher ${type}`),
    ...Object.keys(resources.Custom ?? {}).map((name) => `resource ${name}`),
    ...(resources.GPU > 0 ? ["resource GPU"] : []),
    ...(hostPaths === "none" ? [] : ["paths"]),
  ];
  const reaches = network === "none" ? [] : [[...new Set([`network ${network}`, "network all"])]];
  return [...terms.map((term) => [term]), ...reaches, ...labelConditionsOf(needs.constraints)];
}

/** A negative constraint has no condition, since the index lists only what nodes have. */
export function labelConditionsOf(constraints: readonly Constraint[]): Condition[] {
  return constraints.flatMap(({ Key, Operator, Values }): Condition[] => {
    if (Operator === "=" || Operator === "==" || Operator === "in")
      return [[...new Set(Values)].map((value) => `label ${Key}=${value}`)];
    return Operator === "exists" || Operator === "gt" || Operator === "lt"
      ? [[`label ${Key}`]]
      : [];
  });
}

const pathConditions = new WeakMap<JobSpec, Condition[]>();

/** For each host path that the job mounts, the condition that a node allows it or a directory above it. */
export function pathConditionsOf(spec: JobSpec): Condition[] {
  let conditions = pathConditions.get(spec);
  if (!conditions) {
    const sources = spec.Tasks.flatMap(sourcesOf).filter(isLocal);
    conditions = sources.map(({ Params }) => ancestorsOf(Params.SourcePath).map(pathTermOf));
    pathConditions.set(spec, conditions);
  }
  return conditions;
}

/** Only the node can tell for sure, because a link on its disk may lead into or out of an allowed path. */
export function seemsToAllow({ allowedPaths }: NodeInfo, paths: Condition[]): boolean {
  return paths.every((terms) => allowedPaths.some((grant) => terms.includes(pathTermOf(grant))));
}

function ancestorsOf(path: string): string[] {
  const ancestors = ["/"];
  for (let each = posix.resolve("/", path); each !== "/"; each = posix.dirname(each))
    ancestors.push(each);
  return ancestors;
}
