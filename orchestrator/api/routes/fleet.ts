import { type ExecutionRef, isLive, refOf } from "../../../core/model/execution.ts";
import type { Node } from "../../../core/model/node.ts";
import { text } from "../../../core/model/schema/fields.ts";
import { matchesAll } from "../../../core/model/selectors.ts";
import type { Services } from "../context.ts";
import { nodeGlance } from "../node-view.ts";
import type { AddRoute } from "../operation.ts";
import {
  LABELS,
  NAMESPACE,
  namespaceFilter,
  nodeParam,
  PAGING,
  pageOf,
  pagingParams,
  parameter,
} from "../parameters.ts";
import { executionView } from "../views.ts";

const ENDED_PER_NODE_MAX = 10;

const SEARCH = parameter("search", text(256), "A part of the name, or of a label's value");

/** The fleet at a glance, and what a node has lately been through. */
export function fleetRoutes(add: AddRoute, { writer, records, vitals }: Services): void {
  /** In memory, since an index by node would cost every run a write. */
  const lastEnded = new Map<string, ExecutionRef[]>();
  writer.onCommit(({ plans }) => {
    for (const { executions, removedNodeIds } of plans) {
      for (const ended of executions.filter((each) => each.run > 0 && !isLive(each))) {
        const others = lastEnded
          .get(ended.nodeId)
          ?.filter(({ executionId }) => executionId !== ended.id);
        lastEnded.set(ended.nodeId, [refOf(ended), ...(others ?? [])].slice(0, ENDED_PER_NODE_MAX));
      }
      for (const nodeId of removedNodeIds) lastEnded.delete(nodeId);
    }
  });

  add("GET fleet", {
    id: "getFleet",
    summary: "A short line for every node, in one reply",
    parameters: [LABELS, SEARCH],
    reply: "FleetReply",
    handle(c) {
      const [labels, sought] = [LABELS.of(c), SEARCH.of(c)?.toLowerCase()];
      const isSought = ({ id, info }: Node): boolean =>
        !sought ||
        [id, ...Object.values(info.labels)].some((each) => each.toLowerCase().includes(sought));
      const all = writer.state.nodes();
      const Items = all
        .filter((node) => matchesAll(node.info.labels, labels) && isSought(node))
        .sort((a, b) => (a.id < b.id ? -1 : 1))
        .map((node) => nodeGlance(writer.state, node));
      return { Total: all.length, Items };
    },
  });

  add("GET nodes/:id/vitals", {
    id: "listVitals",
    summary: "A node's load and temperature over the last hours, the oldest first",
    reply: "VitalsReply",
    handle: (c) => ({
      Items: vitals.of(nodeParam(c, writer.state).id).map(({ atMs, load, temperatureC }) => ({
        Time: new Date(atMs).toISOString(),
        Load: load,
        TemperatureC: temperatureC,
      })),
    }),
  });

  add("GET nodes/:id/executions", {
    id: "listNodeExecutions",
    summary: "What a node runs, and then the last few runs that ended there",
    parameters: [NAMESPACE, ...PAGING],
    reply: "NodeExecutionListing",
    async handle(c) {
      const [{ id }, isListed] = [nodeParam(c, writer.state), namespaceFilter(c)];
      const live = [...writer.state.executionsOn(id)];
      const ended = await Promise.all(
        (lastEnded.get(id) ?? []).map((ref) => records.execution(ref)),
      );
      const all = [...live, ...ended.filter((each) => each !== undefined)];
      const { items, token } = pageOf(
        all.filter(({ namespace }) => isListed(namespace)),
        pagingParams(c),
      );
      const Items = await Promise.all(
        items.map(async (each) => ({
          ...executionView(each, undefined),
          JobName: (await records.job(each.jobId))?.spec.Name ?? each.jobId,
        })),
      );
      return { Items, NextToken: token };
    },
  });
}
