import { invalid } from "../../../core/base/errors.ts";
import { quote } from "../../../core/base/messages.ts";
import { fields, oneOf, text } from "../../../core/jobfile/schema/fields.ts";
import { awaitsApproval, type Execution } from "../../../core/model/execution.ts";
import type { Services } from "../framework/context.ts";
import { EXPECTED_LATEST, latestJobParam } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { PAGING, pageOf, pagingParams } from "../framework/paging.ts";
import { NAMESPACE, namespaceFilter, parameter } from "../framework/parameters.ts";
import { mapSlices } from "../framework/slices.ts";
import { executionView } from "../views/jobs.ts";

const JOB_ID = parameter("job_id", text(64), "Only the bids on the job with this ID");

const decisionSchema = fields({
  Action: oneOf(["approve", "reject"]),
  Reason: text(500).optional(),
  NodeID: text(64).optional(),
  ExecutionID: text(64).optional(),
});

/** The bids that wait for someone's approval. */
export function bidRoutes(add: AddRoute, { jobs, records, writer }: Services): void {
  add("GET bids", {
    id: "listHeldBids",
    summary: "The executions whose bids wait for approval",
    parameters: [NAMESPACE, JOB_ID, ...PAGING],
    reply: "ExecutionListing",
    async handle(c) {
      const { state } = writer;
      const [isListed, jobId] = [namespaceFilter(c), JOB_ID.of(c)];
      const held = await mapSlices(state.nodeIds(), (nodeIds) =>
        nodeIds
          .flatMap((nodeId) => [...state.executionsOn(nodeId)])
          .filter((bid) => awaitsApproval(bid) && isListed(bid.namespace))
          .filter((bid) => jobId === undefined || bid.jobId === jobId),
      );
      held.sort((a, b) => a.sequence - b.sequence);
      const { items, token } = pageOf(held, pagingParams(c));
      return { Items: items.map((bid) => executionView(state, bid)), NextToken: token };
    },
  });

  // Held bids let an owner review submissions, so submitters must not approve their own.
  add("PUT|POST jobs/:id/bids", {
    id: "decideBids",
    summary: "Approves or rejects a job's held bids",
    role: "admin",
    parameters: [NAMESPACE, EXPECTED_LATEST],
    reply: "DecisionReply",
    fields: decisionSchema,
    async handle(c, { Action, Reason, NodeID, ExecutionID = "" }) {
      // An ignored filter would apply the decision to more bids than the caller meant.
      const stray = Object.keys(c.req.query()).find(
        (name) => !c.var.parameters.some((each) => each.name === name),
      );
      if (stray)
        throw invalid(
          `${quote(stray)} is not a parameter here`,
          "Put NodeID or ExecutionID in the body.",
        );

      const isMeant = ({ id, nodeId }: Execution): boolean =>
        id.startsWith(ExecutionID) && (NodeID === undefined || nodeId === NodeID);
      const { id } = await latestJobParam(c, records);
      const decision = { approves: Action === "approve", reason: Reason };
      const decided = await jobs.decideBids(id, isMeant, decision, c.var.caller.name);
      return { Items: decided.map((bid) => ({ ExecutionID: bid.id, NodeID: bid.nodeId })) };
    },
  });
}
