import type {
  FailedChangeReply,
  FailedMessagesReply,
  Missing,
  StateResetReply,
  StatesReply,
  TallyView,
  TriggerSample,
} from "../../core/api/replies/index.ts";
import { jobPath, NODE_QUERY } from "./base-client.ts";
import { ResultsClient } from "./results-client.ts";

/** A large state takes many queries, perhaps over a slow link. */
const STATE_QUERY = { graceMs: 600_000 };

/** The calls about a trigger's runs, failed messages and state. */
export class TriggersClient extends ResultsClient {
  trigger(id: string): Promise<TallyView[]> {
    return this.api.items(`${jobPath(id)}/trigger`);
  }

  /** A trigger's figures for each minute of the last four hours, in total or on one node. */
  triggerHistory(id: string, node?: string): Promise<TriggerSample[]> {
    return this.api.unpaged(`${jobPath(id)}/trigger/history`, { node });
  }

  /** Lists the messages that a trigger's runs failed on. A `limit` of 0 lists them all. */
  failedMessages(
    id: string,
    { node, limit = 0 }: { node?: string; limit?: number } = {},
  ): Promise<Omit<FailedMessagesReply, "NextToken">> {
    return this.#fromNodes(`${jobPath(id)}/trigger/failed`, node, limit, NODE_QUERY);
  }

  replayFailedMessages(id: string, node?: string): Promise<FailedChangeReply> {
    return this.api.json("POST", `${jobPath(id)}/trigger/failed/replay`, { node }, NODE_QUERY);
  }

  discardFailedMessages(id: string, node?: string): Promise<FailedChangeReply> {
    return this.api.json("DELETE", `${jobPath(id)}/trigger/failed`, { node }, NODE_QUERY);
  }

  /** Gets a handler's state from each of its nodes. */
  handlerStates(id: string, node?: string): Promise<Omit<StatesReply, "NextToken">> {
    return this.#fromNodes(`${jobPath(id)}/trigger/state`, node, 0, STATE_QUERY);
  }

  resetHandlerStates(id: string, node?: string): Promise<StateResetReply> {
    return this.api.json("DELETE", `${jobPath(id)}/trigger/state`, { node }, NODE_QUERY);
  }

  /** Joins the pages of a list that the orchestrator asks the nodes for. */
  async #fromNodes<Item>(
    path: string,
    node: string | undefined,
    limit: number,
    wait: { graceMs: number },
  ): Promise<{ Items: Item[]; Missing: Missing }> {
    const Missing: Missing = [];
    const itemsOf = (page: { Items: Item[]; Missing: Missing; NextToken: string }): Item[] => {
      Missing.push(...page.Missing);
      return page.Items;
    };
    return { Items: await this.api.pages(path, { node }, limit, itemsOf, wait), Missing };
  }
}
