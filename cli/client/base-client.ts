import { invalid } from "../../core/base/errors.ts";
import { ApiConnection, type ConnectionOptions } from "./connection.ts";

/** Options for a reply that may wait on a node or on a large archive. */
export const NO_TIMEOUT = { graceMs: Number.POSITIVE_INFINITY };
/** Options for a request that the orchestrator forwards to nodes. */
export const NODE_QUERY = { graceMs: 30_000 };

/** The connection that the client's topics share. */
export class BaseClient {
  protected readonly api: ApiConnection;

  constructor(url: string, options?: ConnectionOptions) {
    this.api = new ApiConnection(url, options);
  }
}

export function jobPath(id: string): string {
  return itemPath("jobs", id);
}

/** A URL would treat `.` or `..` as a relative path segment. */
export function itemPath(collection: string, name: string): string {
  if (/^\.{0,2}$/.test(name))
    throw invalid("That is not an ID or a name", "List them, and give one of those.");
  return `${collection}/${encodeURIComponent(name)}`;
}
